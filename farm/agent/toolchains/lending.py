"""Lets a new installation take an archive's files from an earlier one, as hard links.

A toolkit with one more part, or a second environment with the same TensorFlow, then costs only what is new.
An installation's record lists the keys of the archives that it can lend, and its ledger says which files
each of them brought. Installations from before there were ledgers lend nothing.
"""

import os
import stat
from typing import Dict, List, Optional, Set, Union

from farm.agent.call import Call, Json
from farm.agent.toolchains.store import Store
from farm.system import files

LEDGER = ".farm-ledger.json"
FOLDER, LINK = "folder", "link"


def find_lenders(request: Json, call: Call) -> Json:
    """For each of `keys` that the store has whole, the folder that has it."""
    store = Store(request["store"])
    lenders: Dict[str, str] = {}
    for name, record in store.records().items():
        keys = set(record.get("lends", [])).intersection(request["keys"]).difference(lenders)
        ledger = read_ledger(store.at(name)) if keys else {}
        for key in keys.intersection(ledger):
            # A path inside a binary can be replaced only by one that is no longer.
            has_room = len(request["name"]) <= len(name) or not any(ledger[key]["relocate"].values())
            if has_room and is_whole(store.at(name), ledger[key]):
                lenders[key] = store.at(name)
    return {"lenders": lenders}


def read_ledger(folder: str) -> Json:
    ledger: Json = files.read_json(os.path.join(folder, LEDGER), {})
    return ledger


def is_whole(folder: str, entry: Json) -> bool:
    return all(_state(os.path.join(folder, path)) == state for path, state in entry["files"].items())


def entries_for(folder: str, items: List[Json]) -> Json:
    """The ledger's entries for what `unpack_upload` or pip has just put into `folder`.

    An item's `paths` give for each path a mark of its content. Where two items disagree, one has overwritten
    the other, and neither is lent. Files at the very top are exempt: every package has a LICENSE there.
    """
    marks: Dict[str, Set[str]] = {}
    for item in items:
        for path, mark in item["paths"].items():
            marks.setdefault(path, set()).add(mark)
    entries = {}
    for item in (item for item in items if item.get("key") and item["paths"]):
        states = {path: _state(os.path.join(folder, path)) for path in item["paths"]}
        overwritten = any(len(marks[path]) > 1 and "/" in path and states[path] != FOLDER for path in states)
        if not overwritten and None not in states.values():
            entries[item["key"]] = {"files": states, "relocate": item["relocated"]}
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
