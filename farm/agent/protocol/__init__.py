"""What the controller and the agent say to each other: typed operations, whose messages are NamedTuples.

An operation is declared once, in a module of this package. The controller passes it to `Node.call`, and the
agent marks its handler with `serves`, so mypy holds both sides to the same types.
"""
