"""The node itself: what it has, who holds it, and what farm has left on it."""
