"""Tells each agent's uncommitted work apart, and commits it to git."""
