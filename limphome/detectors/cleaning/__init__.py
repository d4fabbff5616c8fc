"""Finding and repairing bad values in a table, with a predictor for each of its channels."""
