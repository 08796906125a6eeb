"""The cache that a run starts for itself: a process of its own, so that it outlives the controller."""
