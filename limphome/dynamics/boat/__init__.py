"""A boat: its file and its physics."""
