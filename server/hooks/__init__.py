"""Adapts the hooks of coding agents to the rules in `store/hooks`."""
