"""Failure modes and effects analysis: every way in which each part can fail, and what comes of it."""
