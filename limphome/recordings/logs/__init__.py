"""Readers for autopilots' logs. Each gives the log's own fields and the common channels."""
