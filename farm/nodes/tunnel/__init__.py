"""Tunnels, through which nodes reach the cache on the controller."""
