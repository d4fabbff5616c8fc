"""Talking MAVLink: links, the exchanges of a ground station, live telemetry and companion mode."""
