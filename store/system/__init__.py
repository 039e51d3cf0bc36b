"""Wraps the calls on files that differ between operating systems."""
