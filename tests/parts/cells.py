"""A cell as a node would build it, with stand-ins for the paths that only a node knows."""

from farm.matrix.tools import stand_in_variables


def build(cell):
    return cell.bind(stand_in_variables(cell.needs))
