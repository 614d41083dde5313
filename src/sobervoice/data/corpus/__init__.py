"""Corpus reading, labelling, partitioning and auditing."""
