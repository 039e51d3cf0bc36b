"""Runs real coding agents against a scripted model. Start it through `.ci/agents`."""

from .run import main

__all__ = ["main"]
