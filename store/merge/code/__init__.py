"""Merges source code by its syntax tree. A language adds only a table in `languages`."""
