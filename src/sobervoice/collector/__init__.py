"""Record a study in the browser. This is the only part of sobervoice that stores audio."""
