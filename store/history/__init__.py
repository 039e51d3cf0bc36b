"""This package reports what has happened to the files, for models and for people."""
