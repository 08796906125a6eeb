"""Decides which node builds what, and when a cell is finished. It reads no clock and touches nothing."""
