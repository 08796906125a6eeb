"""Chooses, of a failure's remedies, those that fit the line and the cell."""

import re
import string
from collections.abc import Collection, Iterable, Mapping

from farm.diagnose.signatures import Remedy, load_table

NOTHING_LEFT = "The cell already has what usually mends this, so read the lines around this one."


def advise(remedies: Iterable[Remedy], groups: Mapping[str, str], facts: Collection[str] | None) -> str:
    """`facts` are those of `cell_facts`, or None for a log whose cell is not known."""
    known = {**_looked_up(groups), **groups}

    def holds(fact: str) -> bool:
        wanted = fact.format_map(known)
        return facts is not None and (wanted[1:] not in facts if wanted[0] == "!" else wanted in facts)

    fitting = (
        remedy.say.format_map(known)
        for remedy in remedies
        if fields_of(remedy.say) <= known.keys()
        and all(re.fullmatch(wanted, known.get(name, "")) for name, wanted in remedy.when.items())
        and all(map(holds, remedy.only))
        and not any(map(holds, remedy.unless))
    )
    said = " ".join(fitting)
    # A remedy is written as an alternative to the one before it, which may have been left out.
    return re.sub(r"^(?:Or|Otherwise) (\w)", lambda start: start[1].upper(), said) or NOTHING_LEFT


def fields_of(text: str) -> set[str]:
    return {field for _, field, _, _ in string.Formatter().parse(text) if field}


def _looked_up(groups: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, lookup in load_table().lookups.items():
        for pattern, value in lookup.values.items() if lookup.of in groups else ():
            if match := re.fullmatch(pattern, groups[lookup.of]):
                found.setdefault(name, match.expand(value))
    return found
