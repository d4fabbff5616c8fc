"""A fixed-wing aircraft: its file, its physics and its trim."""
