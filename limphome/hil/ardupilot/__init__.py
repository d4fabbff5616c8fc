"""Real ArduPilot SITL as a scenario's controller. docs/ardupilot.md describes it."""
