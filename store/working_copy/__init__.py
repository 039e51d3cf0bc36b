"""This backend serves ordinary files on this machine, and keeps their history in SQLite."""
