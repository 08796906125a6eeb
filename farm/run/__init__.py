"""A run from start to end. `run` tells the life of a run, and `attempt` that of a cell on a node."""
