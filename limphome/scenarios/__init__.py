"""Scenario files, the closed loop that runs them, and its scores."""
