"""Where live samples come from: ports, sockets, sound cards, telemetry and playback."""
