"""The values and small helpers that the whole store shares. They import nothing above them."""
