"""`residual` on the log of a real aircraft: what it reads there, and how it starts from simulated flights."""
