"""Follows all that a call of Bazel names, from one name to the next, and gives a value for each thing found.

A value bears the name of the variable that led to it, so that `affects` narrows both alike.
"""

import contextlib
import os
import re
from typing import Dict, Iterable, Iterator, List, Mapping, Sequence, Set, Tuple

from farm.agent.bazel.bazelrc import ENV_FLAGS, Option
from farm.agent.bazel.rc_overrides import FARMS_OWN
from farm.agent.bazel.unseen import checkout, contents, mentions
from farm.agent.bazel.unseen.contents import Contents, Folder, is_under, text_of
from farm.agent.bazel.unseen.mentions import Intent, Mention, Mentions
from farm.agent.job import sources
from farm.agent.job.folder import SPEC, StartedJob
from farm.agent.protocol.bazel import CONTENT_OF, NODE, Value
from farm.agent.protocol.operation import Refusal
from farm.agent.toolchains import find, measure
from farm.system import files

EVERYDAY_PROGRAMS = (
    "sh bash env awk sed grep find xargs tar gzip basename cat chmod cp cut date dirname echo expr head ln "
    "install ls mkdir mktemp mv printf readlink realpath rm sleep sort tail tee test touch tr uniq wc "
    "cc c++ gcc g++ clang as ld ar nm objcopy strip python python3"
)
"""These always count. Rules from anywhere use them, and naming one must not change the key."""
COMPILER_DRIVER = re.compile(r"(.*-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")
PYTHON = re.compile(r"python[\d.]*")
BAZELS_OWN_PATHS = re.compile(
    r"--\w*(override_(repository|module)|inject_repository|repo\w*_cache|distdir|vendor_dir|registry|_file"
    r"|sandbox_(base|\w+_path)|package_path|symlink_prefix|tmpdir|explain|credential\w*|status_command|tls_\w+)"
)
"""Bazel itself reads or writes what these flags name."""
DISTRIBUTIONS_OWN = ("/usr/bin", "/bin")
FIRST_CALL = "unnamed.json"


def measured(
    root: str, job: StartedJob, values: Sequence[Value], options: Sequence[Option], rc_files: Iterable[str]
) -> List[Value]:
    """`values` are the variables of this call, and `options` its flags, from wherever they were set."""
    spec, steps = job.spec, job.spec.bazel.steps
    settings = [*((it.name, it.value) for it in values if it.origin in ("env", *ENV_FLAGS)), *_flags(options)]
    source = checkout.source_mentions(root, spec.tree, spec.checkout, spec.workspace, steps)
    written = sources.written_since_checkout(spec.checkout) - set(rc_files) if steps else set()
    search = _Search(root, job, {**job.node_env, **dict(settings)}, written, source.step_paths)
    search.take_node()
    for name, value in settings:
        value = value.replace("%workspace%", spec.workspace)
        search.follow(mentions.in_setting(name, value), "" if name.startswith("-") else name)
    search.follow(source.outside, NODE)
    search.take_written(source.undeclared)

    # What steps write after a job's first build is mostly that build's outputs. Unless something names it,
    # it must not make the next call compile everything again.
    memory = os.path.join(job.folder, FIRST_CALL)
    if not os.path.exists(memory):
        files.write_json(memory, sorted(search.unnamed))
    found = [Value(f"{CONTENT_OF}{name}", "", digest) for name, digest in source.tools.items()]
    if not search.take_unnamed(files.read_json(memory), source.declared):
        # Where the effect of the steps cannot be keyed, their cause is.
        search.take_files(source.step_paths)
        inputs = sorted(source.step_inputs.items())
        found.append(Value("configure", "", files.short_hash([mentions.essence(steps), inputs])))
    return found + search.finish()


def _flags(options: Sequence[Option]) -> Iterator[Tuple[str, str]]:
    """Those whose values go on to actions. `--copt=-isystem --copt=/sdk` says what `-isystem /sdk` does."""
    for before, (flag, value) in zip(["", *(it.value or "" for it in options)], options):
        if not value or flag in ENV_FLAGS or FARMS_OWN.fullmatch(flag) or BAZELS_OWN_PATHS.fullmatch(flag):
            continue
        if flag == "--define":
            yield value.partition("=")[::2]
        else:
            yield flag, f"{before} {value}" if re.fullmatch(r"-[\w-]+", before) else value


class _Search:
    """Gathers the values of one call."""

    def __init__(
        self,
        root: str,
        job: StartedJob,
        variables: Mapping[str, str],
        written: Set[str],
        step_paths: Iterable[Mention],
    ) -> None:
        self._root, self._job, self._variables, self._written = root, job, variables, written
        self._path = job.spec.bazel.path.split(":")
        self._contents = Contents(root, job.spec.checkout, job.spec.bazel.store)
        self._began = os.stat(os.path.join(job.folder, SPEC)).st_ctime
        named = (os.path.realpath(it) for it, _ in self._existing_files(step_paths))
        self._written |= {it for it in named if self._is_new(it) and not self._contents.is_known(it)}
        self._taken: Set[Tuple[str, Intent, str]] = set()
        self._asked: Set[str] = set()
        self._everyday: Set[str] = set()
        self._folders: Dict[Folder, Set[str]] = {}
        self._data: Dict[Value, str] = {}
        self._values: Set[Value] = set()
        self._outputs: Set[str] = set()
        self._words: Set[str] = set()
        self.unnamed = set(self._written)
        """The files that steps wrote, and that nothing names."""
        self._has_narrowed = False
        """A step wrote a narrowed variable into a file, whose content therefore cannot be in every key."""

    def take_node(self) -> None:
        """What any action may use without naming it."""
        everyday = {name: find.which(name, self._path) for name in EVERYDAY_PROGRAMS.split()}
        digests = []
        for name, program in everyday.items():
            real = os.path.realpath(program or "/")
            if os.path.dirname(real) in DISTRIBUTIONS_OWN:
                self._everyday.add(real)
                digests.append((name, self._contents.of_file(real)))
            elif program:
                is_nodes = os.path.dirname(program) in find.SYSTEM_PATH
                self._take(program, Intent.NAMED, NODE if is_nodes else "PATH")
        self._values.add(Value(f"{CONTENT_OF}the everyday programs", NODE, files.short_hash(digests)))
        searching = [
            self._job.spec.bazel.env.get("CC"),
            *map(everyday.get, ("cc", "gcc", "clang", "python3")),
        ]
        for program in filter(None, searching):
            self._take_what_it_searches(program, NODE)

    def follow(self, found: Mentions, name: str, folder: str = "") -> None:
        """`folder` holds the file in which these were `found`."""
        if found.native:
            self._values.add(Value("cpu", name, measure.cpu()))
        for program in filter(None, (find.which(it, self._path) for it in found.commands if "/" not in it)):
            self._take(program, Intent.NAMED, name)
        for path, use in found.paths:
            variable = re.match(r"\$(\w+)", path)
            owner = variable[1] if variable and variable[1] in self._job.spec.bazel.affects else name
            path = self._expanded(path)
            self._words.add(os.path.basename(path.rstrip("/")))
            if path.startswith("/"):
                self._take(path, use, owner)
            if use is Intent.WRITTEN or (name == NODE and not folder):
                continue
            for place in checkout.places(path, filter(None, [folder, self._job.spec.workspace])):
                if os.path.isfile(place) and (use is Intent.READ or os.access(place, os.X_OK)):
                    self._take(place, Intent.READ, owner)
                elif re.match(r"\$\w+/\.*/?\w", path) and not is_under(place, self._job.spec.checkout):
                    self._take(place, use, owner)  # It lies beside the script that names it.

    def take_written(self, undeclared: Iterable[str]) -> None:
        """Those of the steps' files that an action can find: by their name, or in a folder that is named."""
        self._words.update(undeclared)
        for path in sorted(self._written):
            if checkout.BUILD_FILE.fullmatch(os.path.basename(path)) or os.access(path, os.X_OK):
                self.follow(mentions.in_text(text_of(path)), "", os.path.dirname(path))
        keyed = None
        while keyed != self.unnamed:  # One may name the next.
            keyed = set(self.unnamed)
            for path in sorted(keyed):
                *folders, last = os.path.relpath(path, self._job.spec.checkout).split("/")
                is_found = contents.CODE.fullmatch(last) and not self._words.isdisjoint(folders)
                if (last in self._words or is_found) and folders[:1] != [".."]:
                    self._take(path, Intent.READ, "")

    def take_unnamed(self, paths: Sequence[str], declared: Sequence[str]) -> bool:
        """Takes the code among those. False if some of the steps' work is still not in every key."""
        read = [
            it.path for it in self._folders if it.use is Intent.READ and self._contents.is_read_whole(it.path)
        ]
        known = set(declared)
        left = [it for it in paths if os.path.basename(it) not in known]
        left = [it for it in left if not any(is_under(it, folder) for folder in read)]
        code = [it for it in left if contents.CODE.fullmatch(it) or os.access(it, os.X_OK)]
        for path in code:  # A link to a folder is among them.
            self._take(path, Intent.SET, "")
        return code == left and not self._has_narrowed

    def take_files(self, named: Iterable[Mention]) -> None:
        for path, use in self._existing_files(named):
            if os.path.realpath(path) not in self._written:
                self._take(path, use, "")

    def finish(self) -> List[Value]:
        """What the build itself writes to is no input, unless it is code."""
        values = self._values | {it for it, path in self._data.items() if path not in self._outputs}
        affects = self._job.spec.bazel.affects
        whole = [
            it for it, names in self._folders.items() if it.use is Intent.READ and names - affects.keys()
        ]
        whole = [it for it in whole if self._contents.is_read_whole(it.path)]
        for (path, use), names in self._folders.items():
            if any(is_under(path, it.path) and it != (path, use) for it in whole):
                continue
            if path in self._outputs and use in (Intent.NAMED, Intent.SET):
                continue
            is_output = use is Intent.SET and any(is_under(it, path) for it in self._outputs)
            digest = self._contents.of_folder(Folder(path, Intent.NAMED if is_output else use))
            values.update(Value(self._label(path), name, digest) for name in names if digest)
        self._contents.save()
        return sorted(values)

    def _take(self, path: str, use: Intent, name: str) -> None:
        if use is Intent.WRITTEN:
            self._outputs.add(os.path.realpath(path))
            return
        affects = self._job.spec.bazel.affects
        if not os.path.exists(path) or (name in affects and not any(affects[name])):
            return
        # Its own name is kept, since a virtual environment's Python and a compiler's link go by it.
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        real = os.path.realpath(path)
        if (path, use, name) in self._taken or any(
            map(self._contents.is_known, (os.path.normpath(path), real))
        ):
            return
        self._taken.add((path, use, name))
        if real in self._everyday and (name == NODE or NODE not in affects):
            self._take_what_it_searches(path, name)
        elif os.path.isdir(real):
            self._take_folder(real, use, name)
        elif os.path.isfile(real):
            with contextlib.suppress(FileNotFoundError):
                self._take_file(path, real, use, name)

    def _take_folder(self, real: str, use: Intent, name: str) -> None:
        spec = self._job.spec
        if use is not Intent.SEARCHED and self._contents.is_vast(real):
            for part, its_use in contents.INSTALLED.items():
                self._take(os.path.join(real, part), its_use, name)
        elif not (is_under(spec.workspace, real) and is_under(real, spec.checkout)):
            self._folders.setdefault(Folder(real, use), set()).add(name)
        if use is Intent.READ:  # To name the workspace otherwise only says where the project is.
            self._folders.setdefault(Folder(real, use), set()).add(name)

    def _take_file(self, path: str, real: str, use: Intent, name: str) -> None:
        status = os.stat(real)
        is_code = contents.is_code(real, status.st_mode)
        is_steps = not self._written.isdisjoint([path, real]) or (is_code and self._is_new(real))
        if not (is_steps or contents.counts(real, status.st_mode, use)):
            return
        self.unnamed -= {path, real}
        text = text_of(real)
        digest = files.short_hash(self._anywhere(text)) if text else self._of_binary(path, real)
        narrowed = self._narrowed_in(text) if is_steps else []
        self._has_narrowed = self._has_narrowed or bool(narrowed)
        for value in (Value(self._label(real), it, digest) for it in narrowed or [name]):
            if is_code or is_steps:
                self._values.add(value)
            else:
                self._data[value] = real
        if text and os.path.dirname(real) not in DISTRIBUTIONS_OWN:
            self.follow(mentions.in_text(text), name, os.path.dirname(real))
        elif os.access(real, os.X_OK):
            self._take_what_it_searches(path, name)

    def _is_new(self, path: str) -> bool:
        """The date says only that a step may have written it. It is keyed by its content all the same."""
        return not is_under(path, self._job.spec.checkout) and os.stat(path).st_ctime >= self._began

    def _of_binary(self, path: str, real: str) -> str:
        """With the programs and libraries that hold the rest of its code, if it is not the distribution's."""
        if os.access(real, os.X_OK):
            with contextlib.suppress(Refusal, OSError):
                if COMPILER_DRIVER.fullmatch(os.path.basename(path)):
                    return measure.compiler(path, self._path, self._contents.digests)
                if os.path.dirname(real) not in DISTRIBUTIONS_OWN:
                    return self._contents.digests.with_libraries(real, "")
        return self._contents.of_file(real)

    def _take_what_it_searches(self, program: str, name: str) -> None:
        last, folders = os.path.basename(program), []
        asked = program if PYTHON.fullmatch(last) else os.path.realpath(program)
        if asked in self._asked:
            return
        self._asked.add(asked)
        if PYTHON.fullmatch(last):
            folders = contents.searched_by_python(program, self._path)
        elif COMPILER_DRIVER.fullmatch(last):
            folders = contents.searched_by_compiler(program, self._path)
        for path, use in folders:
            self._take(path, use, name)

    def _narrowed_in(self, text: str) -> List[str]:
        """The variables under `affects` of which a file shows a trace. Hashes would show any number's."""

        def plain(text: str) -> str:
            return re.sub(r"[0-9a-f]{12,}", "", self._anywhere(text))

        text, affects = plain(text), self._job.spec.bazel.affects
        traces = {name: checkout.trace_of(plain(self._variables.get(name, ""))) for name in affects}
        return [name for name, trace in traces.items() if trace and trace.search(text)]

    def _existing_files(self, named: Iterable[Mention]) -> Iterator[Mention]:
        expanded = (Mention(self._expanded(path), use) for path, use in named)
        return (it for it in expanded if it.path.startswith("/") and os.path.isfile(it.path))

    def _expanded(self, path: str) -> str:
        path = re.sub(r"^~(?=/)", "$HOME", path)
        return re.sub(r"\$(\w+)", lambda it: self._variables.get(it[1], it[0]), path)

    def _anywhere(self, text: str) -> str:
        """Without the folders that differ between nodes, and between jobs."""
        places = {"JOB": self._job.folder, "SOURCE": self._job.spec.checkout, "ROOT": self._root}
        for name, folder in places.items():
            text = text.replace(folder, f"<{name}>")
        return text

    def _label(self, path: str) -> str:
        home = os.path.expanduser("~/")
        path = self._anywhere(path).replace("<SOURCE>/", "")
        return CONTENT_OF + (f"~/{path[len(home) :]}" if len(home) > 1 and path.startswith(home) else path)
