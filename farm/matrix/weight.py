"""Refuses a matrix that is small as a file and huge once its variables are filled in, before any is."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from farm.documents.tree import Place, Text
from farm.matrix.templates import variables_in

MAX_IN_A_CELL = 4 << 20
MAX_IN_ALL_CELLS = 256 << 20
"""Characters."""
MAX_SETTINGS = 5_000_000
"""The file's values outside `matrix`, times its cells."""


def check_weight(
    texts: Iterable[Text], cells: Sequence[Mapping[str, Text]], inputs: Mapping[str, str], place: Place
) -> None:
    """`texts` are those that each cell fills in. `inputs` are by dotted name."""
    uses: Counter[str] = Counter()
    count = written = 0
    for text in texts:
        count, written = count + 1, written + len(text)
        for variable in variables_in(text):
            uses[variable.name] += 1 + len(variable.filters)
    if count * len(cells) > MAX_SETTINGS:
        cause = f"{count:,} settings times {len(cells):,} cells pass the limit of {MAX_SETTINGS:,}"
        raise place.error(cause, "Move flags to an rc file, or split the matrix.")

    shared = {name: uses[name] * len(value) for name, value in inputs.items()}
    total, in_common = 0, sum(shared.values())
    for cell in cells:
        # A value is also read for the cell's id and record.
        own = {f"matrix.{axis}": (uses[f"matrix.{axis}"] + 1) * len(value) for axis, value in cell.items()}
        filled = in_common + sum(own.values())
        total += written + filled
        if filled > MAX_IN_A_CELL:
            name, size = max((shared | own).items(), key=lambda pair: pair[1])
            raise place.error(
                f"`{name}` is used {uses[name]:,} times, which makes {size:,} characters, "
                f"and a cell's variables may make {MAX_IN_A_CELL:,}",
                "Put the value in a file of the source, and pass the file's name.",
            )
        if total > MAX_IN_ALL_CELLS:
            cause = f"the {len(cells):,} cells together pass the limit of {MAX_IN_ALL_CELLS:,} characters"
            raise place.error(cause, "Move long values and scripts to files, or split the matrix.")
