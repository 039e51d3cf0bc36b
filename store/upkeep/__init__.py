"""Checking a store, and taking history out of it, while servers go on using it."""
