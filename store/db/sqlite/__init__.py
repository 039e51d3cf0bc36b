"""Keeps the tables in one SQLite file, which several processes share."""
