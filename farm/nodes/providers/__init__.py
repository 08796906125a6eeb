"""A provider supplies a run with nodes."""
