"""Frees disk space on the nodes and on the controller."""
