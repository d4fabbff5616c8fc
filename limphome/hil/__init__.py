"""Real things in the loop: ArduPilot, MAVLink, live sensors and the wall clock."""
