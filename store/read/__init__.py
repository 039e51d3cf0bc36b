"""Reading files, listing folders and searching them."""
