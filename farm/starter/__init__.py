"""The files that `farm init` writes."""
