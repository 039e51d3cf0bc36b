"""The lost-update experiment, and the bare client that drives it."""
