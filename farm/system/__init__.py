"""Files, processes and sockets, for the controller and for the agent alike.

It is sent to nodes with the agent, so it too keeps to Python 3.6 and its standard library.
"""
