"""The node's way to the cache."""
