"""Decode files and arrays into timed chunks that keep every channel and the stored sample rate."""
