"""Guards the changes that coding agents make with their own tools. docs/hooks.md has the rules."""
