"""Corpora, and the simulated car cabin that their speech is mixed with."""
