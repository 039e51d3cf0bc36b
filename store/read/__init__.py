"""Reads files, lists folders and searches them."""
