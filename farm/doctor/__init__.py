"""Finds what would break a build, before one is started."""
