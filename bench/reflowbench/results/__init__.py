"""Results folders: their format, the store, the reader, and which files may be replaced."""
