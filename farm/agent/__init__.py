"""What runs on a node. The controller sends this package over, and imports only its `protocol`.

It runs on the node's own Python, 3.6 or later. So it uses only the standard library and `farm.system`, and
does without dataclasses and newer syntax.
"""
