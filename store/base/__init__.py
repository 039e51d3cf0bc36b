"""Holds the values and functions that the whole store shares, and imports nothing above it."""
