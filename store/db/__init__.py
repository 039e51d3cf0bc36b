"""Holds all SQL: the tables, their migrations, and the two databases that run them."""
