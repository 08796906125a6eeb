"""A job: one cell's steps on this node, run by a detached process with a folder of its own."""
