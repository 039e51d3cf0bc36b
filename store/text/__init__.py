"""Turns bytes into text and back, and handles line endings, diffs and edits."""
