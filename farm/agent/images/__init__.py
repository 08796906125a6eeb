"""Building inside a container image, with no root and no daemon.

The agent itself is started inside, so the rest of it takes the image for the node.
"""
