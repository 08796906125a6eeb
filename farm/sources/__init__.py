"""Copies of the source that each cell builds, kept by hash."""
