"""Measure sobervoice's speed and accuracy, and compare them with other tools (the peers) in the same run."""
