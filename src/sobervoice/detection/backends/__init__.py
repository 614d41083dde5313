"""Backends, which turn a table of segments into a score and its thresholds."""
