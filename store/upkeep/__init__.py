"""Checks a store, and takes history out of it, while servers go on using it."""
