"""The detection pipeline: segment measurements, gates, selection, scoring, enrolment and monitoring."""
