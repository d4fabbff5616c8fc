"""The closed loop, the kinds of vehicle, users' code, calibration and scores."""
