"""Output bases. The cells of a workspace take turns in one, and so share its server and its downloads.

No salt reaches what Bazel keeps in a base. So before a cell with other values uses it, farm makes Bazel
forget all that those values could have changed.
"""

import glob
import itertools
import os
from typing import Callable, Dict, List, NamedTuple

from farm.agent.bazel import repositories, servers
from farm.agent.job.folder import is_running
from farm.system import files
from farm.system.files import short_hash

STATE_FILE = "farm-1.json"
LOG_PREFIX = "repositories-"
CONTENTS = "/contents"
"""Among a setting's values, the hash of the files that were measured. Only a call that builds has it."""


class Setting(NamedTuple):
    """All that can change what a base holds, behind Bazel's back."""

    salt: str
    """A hash of the values that actions' outputs may depend on."""
    values: Dict[str, str]
    """A hash of every value by its name, also of those that only repository rules may depend on."""

    def with_contents_of(self, other: "Setting") -> "Setting":
        return Setting(self.salt, {**self.values, CONTENTS: other.values.get(CONTENTS, "")})


class BaseState(NamedTuple):
    """What farm notes in an output base."""

    setting: Setting
    downloads: repositories.Downloads
    users: List[str]
    """The folders of the jobs that have built with this setting."""


def claim(
    root: str, family: object, setting: Setting, job: str, bazel: Callable[[str, List[str]], bool]
) -> str:
    """A base of this `family` that holds nothing stale for `setting`.

    `job` is the folder of a job that builds there, which keeps the base until it ends, or empty.
    `bazel` runs a command in a base, and says whether it succeeded.
    """
    os.makedirs(os.path.join(root, "bases"), exist_ok=True)
    with files.locked(os.path.join(root, "bases", "lock")):
        for number in itertools.count():
            base = os.path.join(root, "bases", short_hash([family, number]))
            state = _read_state(base)
            is_alike = state.setting == setting.with_contents_of(state.setting)
            if state.setting == setting or not state.users or (is_alike and job in ("", *state.users)):
                break
        if CONTENTS not in setting.values:
            setting = setting.with_contents_of(state.setting)
        servers.make_room(base)
        if not state.users:  # Or one of the logs could still be growing.
            _read_logs(base, state.downloads)
        if state.setting != setting:
            _hand_over(base, state, setting, bazel)
        users = sorted({*state.users, job} - {""})
        files.write_json(os.path.join(base, STATE_FILE), BaseState(setting, state.downloads, users))
    return base


def new_log(base: str) -> str:
    """Where a call is to log its repository rules. The names sort in the order of the calls."""
    return os.path.join(base, f"{LOG_PREFIX}{len(_logs(base)):06}")


def _read_state(base: str) -> BaseState:
    setting, downloads, users = files.read_json(os.path.join(base, STATE_FILE), [["", {}], {}, []])
    return BaseState(Setting(*setting), downloads, [job for job in users if _is_alive(job)])


def _is_alive(job: str) -> bool:
    """A person's shell holds no lock, and removes its folder when it ends."""
    is_shell = os.path.basename(job).startswith("shell-")
    return os.path.exists(job) if is_shell else is_running(job)


def _logs(base: str) -> List[str]:
    return sorted(glob.glob(os.path.join(glob.escape(base), f"{LOG_PREFIX}*")))


def _read_logs(base: str, downloads: repositories.Downloads) -> None:
    for log in _logs(base):
        try:
            fetched = repositories.read_log(log)
        except IndexError:  # Bazel was killed, so what it fetched is not known.
            fetched = dict.fromkeys(downloads)
        for name, readers in fetched.items():
            downloads.pop(name, None)
            downloads.update({} if readers is None else {name: readers})
        os.unlink(log)


def _hand_over(
    base: str, state: BaseState, setting: Setting, bazel: Callable[[str, List[str]], bool]
) -> None:
    old = state.setting
    if (old.salt, old.values.get(CONTENTS)) == (setting.salt, setting.values[CONTENTS]):
        forget, stale = ["info", "release", "--nokeep_state_after_build"], []
    elif state.users:  # A step changed a tool between two builds. What the first made may be an artifact.
        forget, stale = ["shutdown"], ["action_cache"]
    else:
        forget, stale = ["clean"], ["action_cache", "execroot"]
    if servers.server_pid(base) and not bazel(base, forget):
        servers.stop_server(base)
    for folder in stale:
        files.remove(os.path.join(base, folder))
    changed = {name for name, _ in state.setting.values.items() ^ setting.values.items()}
    repositories.forget_configured(base, state.downloads, changed)
