"""The backend for ordinary files on this machine, with their history in SQLite."""
