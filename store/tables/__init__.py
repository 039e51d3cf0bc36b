"""The tables and their SQL, written once for SQLite and PostgreSQL."""
