"""Everything that is fitted to the scores of held-out speakers: gate limits, calibration and the BAC regression."""
