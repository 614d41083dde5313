"""The stored formats of detectors and profiles, and their migrations."""
