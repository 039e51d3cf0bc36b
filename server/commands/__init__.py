"""Each command is one module, with `configure(parser)` and `run(args)`."""
