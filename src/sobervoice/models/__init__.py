"""Trained models, for inference only. The `training` package fits them."""
