"""The HTML report, with its tables and figures."""
