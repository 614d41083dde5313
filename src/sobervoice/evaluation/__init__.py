"""Studies, their metrics and reports, and the reproductions of the two papers."""
