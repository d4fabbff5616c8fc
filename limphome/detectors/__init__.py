"""Streaming fault detectors."""
