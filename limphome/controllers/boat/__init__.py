"""A boat's estimator, supervisor and autopilot."""
