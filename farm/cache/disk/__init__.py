"""The disk tier: a folder with an index, which any number of processes may share."""
