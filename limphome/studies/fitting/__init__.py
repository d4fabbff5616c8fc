"""Fitting a vehicle's file to its logs, and finding how well a file predicts them."""
