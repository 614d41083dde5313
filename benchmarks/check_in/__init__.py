"""Evaluate the daily check-in on speakers who set no weight or threshold. None of this speech is intoxicated."""
