"""Each module splits one file format into units, and checks a merged text of that format."""
