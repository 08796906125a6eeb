"""Lets a new installation take an archive's files from an earlier one, as hard links.

A toolkit with one more part, or a second environment with the same TensorFlow, then costs only what is new.
An installation's record lists the keys of the archives that it can lend, and its ledger says which files
each of them brought. Installations from before there were ledgers lend nothing.
"""

import os
import stat
from typing import Dict, List, Mapping, NamedTuple, Optional, Set, Union

from farm.agent.protocol import toolchains
from farm.agent.protocol.operation import Call
from farm.agent.protocol.toolchains import ItemHeader
from farm.agent.toolchains.store import Store
from farm.system import files

LEDGER = ".farm-ledger.json"
FOLDER, LINK = "folder", "link"


class Unpacked(NamedTuple):
    """An archive that was just put into an installation."""

    header: ItemHeader
    paths: Dict[str, str]
    """A mark of the content of each path that it brought."""
    relocated: Dict[str, bool]
    """Those that name the installation's folder, and whether each is binary."""


class LedgerEntry(NamedTuple):
    """The files that one archive brought, each with its state, and those of them that were relocated."""

    files: Dict[str, Union[int, str, None]]
    relocate: Dict[str, bool]

    def is_whole(self, folder: str) -> bool:
        return all(_state(os.path.join(folder, path)) == state for path, state in self.files.items())


@toolchains.FIND_LENDERS.serves
def find_lenders(query: toolchains.LenderQuery, call: Call[None]) -> Mapping[str, str]:
    """For each of the keys that the store has whole, the folder that has it."""
    store = Store(query.store)
    lenders: Dict[str, str] = {}
    for name, record in store.records().items():
        keys = set(record.lends).intersection(query.keys).difference(lenders)
        ledger = read_ledger(store.at(name)) if keys else {}
        for key in keys.intersection(ledger):
            # A path inside a binary can be replaced only by one that is no longer.
            has_room = len(query.name) <= len(name) or not any(ledger[key].relocate.values())
            if has_room and ledger[key].is_whole(store.at(name)):
                lenders[key] = store.at(name)
    return lenders


def read_ledger(folder: str) -> Dict[str, LedgerEntry]:
    return {key: LedgerEntry(**it) for key, it in files.read_json(os.path.join(folder, LEDGER), {}).items()}


def write_ledger(folder: str, ledger: Dict[str, LedgerEntry]) -> None:
    files.write_json(os.path.join(folder, LEDGER), {key: it._asdict() for key, it in ledger.items()})


def entries_for(folder: str, items: List[Unpacked]) -> Dict[str, LedgerEntry]:
    """Where two items disagree on a path, one has overwritten the other, and neither is lent.

    Files at the very top are exempt: every package has a LICENSE there.
    """
    marks: Dict[str, Set[str]] = {}
    for item in items:
        for path, mark in item.paths.items():
            marks.setdefault(path, set()).add(mark)
    entries = {}
    for item in (item for item in items if item.header.key and item.paths):
        states = {path: _state(os.path.join(folder, path)) for path in item.paths}
        overwritten = any(len(marks[path]) > 1 and "/" in path and states[path] != FOLDER for path in states)
        if not overwritten and None not in states.values():
            entries[item.header.key] = LedgerEntry(states, item.relocated)
    return entries


def _state(path: str) -> Optional[Union[int, str]]:
    """A file's size, which shows most changes and takes no reading."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return (
        FOLDER if stat.S_ISDIR(status.st_mode) else LINK if stat.S_ISLNK(status.st_mode) else status.st_size
    )
