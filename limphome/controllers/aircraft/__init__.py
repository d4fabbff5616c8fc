"""An aircraft's estimator, supervisor, guidance and autopilot."""
