"""This package holds the rules of the gate, written once. Nothing here knows of MCP."""
