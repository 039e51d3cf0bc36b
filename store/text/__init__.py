"""Text in and out of bytes: encodings, line endings, diffs and edits."""
