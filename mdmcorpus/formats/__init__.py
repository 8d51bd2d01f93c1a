"""One file format a module, in or out. Nothing here knows the store."""
