"""Training: recipes, the feature cache, learners and calibration."""
