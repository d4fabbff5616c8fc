"""A user's own Python classes as controllers and detectors."""
