"""A transport reaches a node, and runs commands there."""
