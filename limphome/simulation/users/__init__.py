"""A user's own controllers and detectors: Python classes, programs, serial devices and FMUs."""
