"""The tables and their SQL are written here once, for both SQLite and PostgreSQL."""
