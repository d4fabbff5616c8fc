"""What the papers' methods for flight channels share."""
