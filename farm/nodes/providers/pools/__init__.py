"""Nodes on demand: machines that the user's own commands start and stop.

The scheduler decides how many are wanted. `pool` passes that on to a `warden`, a process that outlives the
controller, so that no machine is left running.
"""
