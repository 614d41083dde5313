"""Simulate the acoustics of a car cabin: road noise, music, rooms and competing speech."""
