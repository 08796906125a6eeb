"""What a node must have before it builds a cell, and what the cell must pass afterwards."""
