"""Guidance, the ANN-PID, allocation, supervision, and the autopilots made of them."""
