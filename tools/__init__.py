"""Defines the tools as a model sees them: arguments, descriptions and the text of results."""
