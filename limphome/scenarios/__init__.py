"""What a user writes: the scenario file, its missions and the built-in library."""
