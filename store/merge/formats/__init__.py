"""How each file format splits into units, and how a merged text of it is checked."""
