"""Decode audio to mono float32 at 16 kHz, segment it, and measure its speech and its quality."""
