"""This package serves the live web page."""
