"""Holds the number of this release. The build reads it from here."""

RELEASE = "0.3.0"
