"""The one version of both distributions, `sobervoice` and `sobervoice-runtime`."""

__version__ = "0.3.0"
