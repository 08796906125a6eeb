"""What a job's source names, and what its steps have written there."""

import os
import re
from typing import Dict, Iterable, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Set, Tuple

from farm.agent.bazel.unseen import mentions
from farm.agent.bazel.unseen.contents import text_of
from farm.agent.bazel.unseen.mentions import Intent, Mention, Mentions
from farm.agent.protocol import operation
from farm.agent.protocol.sources import LINK, PROGRAM, blob_path, follow_links, read_tree
from farm.system import files

BUILD_FILE = re.compile(r"(BUILD|WORKSPACE|CROSSTOOL)(\..*)?|.*\.(bzl|bazel|BUILD|tpl)")
SCRIPT = re.compile(r"Makefile|CMakeLists\.txt|.*\.(sh|bash|cmake|mk)")
C_CODE = re.compile(r".*\.([chCHsS]|cc|[ch]pp|[ch]xx|hh|cuh?|inc|inl)")
OUTSIDE_INCLUDE = re.compile(r"""(?:include\s*["<]|incbin\s*\\?")(/[^"\\>\n\0]+)""")
PYTHON_IMPORT = re.compile(r"(?:from +\.*([\w.]*) +)?(?:import|-m) +([\w.]+)")
MAKES_FILES = re.compile(r"ctx\.(file|template)\(")


class SourceMentions(NamedTuple):
    """What the build files of a tree name, with the scripts that they use."""

    outside: Mentions
    """Only the paths that are absolute, or start with a variable."""
    undeclared: Sequence[str]
    """The last part of every path that is not declared to Bazel. A step may yet write such a file."""
    declared: Sequence[str]
    tools: Mapping[str, str]
    """The hashes, by name, of the source's files that an action can read or run without declaring them."""
    step_inputs: Mapping[str, str]
    """Likewise of those that the steps name."""
    step_paths: Sequence[Mention]
    """What the steps and their scripts name outside the source, but for logs that they append to."""


class _Remembered(NamedTuple):
    """The last answer for a workspace."""

    asked: str
    """A hash of the workspace, the steps and this code. Another release's record is never read further."""
    tree: str
    question: str
    """A hash of the rest that the answer depends on, but for the texts of the files that were `read`."""
    read: Mapping[str, str]
    answer: SourceMentions


def source_mentions(root: str, tree: str, checkout: str, workspace: str, steps: str) -> SourceMentions:
    """`steps` is their text. The answer is kept beside the checkout for as long as it holds."""
    beside, asked = os.path.dirname(checkout), files.short_hash([workspace, steps, __file__])
    memory = os.path.join(beside, "mentions-1.json")
    kept = files.read_json(memory, {})
    last = operation.typed(_Remembered, kept) if kept.get("asked") == asked else None
    if last and last.tree == tree:
        return last.answer
    source = _Source(root, tree, os.path.relpath(workspace, checkout))
    includes = source.outside_includes(os.path.join(beside, "includes-1.json"))
    question = files.short_hash([sorted(includes), source.shape()])
    if not (last and last.question == question and source.has(last.read)):
        answer = source.read(steps, includes)
        last = _Remembered(asked, tree, question, source.files_used, answer)
    operation.save(memory, last._replace(tree=tree))
    return last.answer


def places(path: str, folders: Iterable[str]) -> List[str]:
    """Where a path may lead from `folders`, if what it starts with is `$(dirname $0)` or the like."""
    return [os.path.normpath(os.path.join(it, re.sub(r"^(\$\w+|%\w+%?)?/+", "", path))) for it in folders]


class _Source:
    """A tree, read from the node's copies of its files, which no step has touched."""

    def __init__(self, root: str, tree: str, workspace: str) -> None:
        self._root, self._tree, self._workspace = root, read_tree(root, tree), workspace
        self._names = {os.path.basename(name) for name in self._tree}
        self.files_used: Dict[str, str] = {}
        """The hashes, by name, of those that `read` has depended on."""

    def shape(self) -> List[object]:
        """Its names, kinds and links."""
        return [[name, kind, kind == LINK and it] for name, (kind, it) in self._tree.items()]

    def has(self, digests: Mapping[str, str]) -> bool:
        return all(self._tree[name][1] == digest for name, digest in digests.items())

    def read(self, steps: str, includes: Iterable[str]) -> SourceMentions:
        step_inputs, step_paths = self._follow_steps(steps)
        left = [name for name in self._tree if BUILD_FILE.fullmatch(os.path.basename(name))]
        seen = {*left, *step_inputs}  # A step's script counts by what it writes.
        outside = {Mention(path, Intent.READ) for path in includes}
        commands: Set[str] = set()
        undeclared: Set[str] = set()
        all_declared: Set[str] = set()
        tools, native = {}, False
        while left:
            name = left.pop()
            text = self._text(name)
            found, declared = mentions.in_text(text), mentions.declared_in(text)
            commands.update(found.commands)
            all_declared.update(declared)
            native = native or found.native
            if _generates_tools(name, text):
                tools[name] = self._tree[name][1]
            for mention in found.paths:
                last = os.path.basename(mention.path.rstrip("/"))
                outside.update([mention] if mention.path[0] in "/$~" else [])
                undeclared.update([] if last in declared else [last])
                for file in self._files(mention.path, name) if last in self._names else ():
                    kind, digest = self._tree[file]
                    if last not in declared and (kind == PROGRAM or mention.use is Intent.READ):
                        tools[file] = self.files_used[file] = digest
                    if file not in seen and (kind == PROGRAM or file in tools or SCRIPT.fullmatch(last)):
                        seen.add(file)
                        left.append(file)
        named = Mentions(sorted(outside, key=str), sorted(commands), native)
        return SourceMentions(named, sorted(undeclared), sorted(all_declared), tools, step_inputs, step_paths)

    def outside_includes(self, memory: str) -> Set[str]:
        """The headers that C code includes by an absolute path. Only files that are new are read."""
        known = files.read_json(memory, {})
        found = {}
        for name, (kind, digest) in self._tree.items():
            if kind != LINK and C_CODE.fullmatch(name):
                key = digest[:20]
                found[key] = (
                    known[key]
                    if key in known
                    else OUTSIDE_INCLUDE.findall(text_of(blob_path(self._root, digest)))
                )
        files.write_json(memory, found)
        return {path for paths in found.values() for path in paths}

    def _follow_steps(self, steps: str) -> Tuple[Dict[str, str], List[Mention]]:
        """Follows scripts to the files that they name, and Python's imports to the modules beside them."""
        inputs: Dict[str, str] = {}
        outside: Set[Mention] = set()
        left = [(os.path.join(self._workspace, "steps"), steps)]
        while left:
            name, text = left.pop()
            named = mentions.in_text(mentions.essence(text)).paths
            paths = [it.path for it in named]
            logs = {it.path for it in mentions.in_text(" ".join(re.findall(r">>\s*(\S+)", text))).paths}
            outside.update(it for it in named if it.path[0] in "/$~" and it.path not in logs)
            for package, module in PYTHON_IMPORT.findall(text):
                paths += [it.replace(".", "/") + ".py" for it in (package, module, f"{package}.{module}")]
            for file in (file for path in paths for file in self._files(path, name)):
                last, text = os.path.basename(file), self._text(file)
                if file in inputs or (BUILD_FILE.fullmatch(last) and not last.endswith(".tpl")):
                    continue
                is_script = text.startswith("#!") or last.endswith((".sh", ".py"))
                inputs[file] = files.short_hash(mentions.essence(text)) if is_script else self._tree[file][1]
                left += [(file, text)] if is_script else []
        return inputs, sorted(outside, key=str)

    def _files(self, path: str, named_in: str) -> Iterator[str]:
        for place in places(path, {os.path.dirname(named_in), self._workspace}):
            name = follow_links(self._tree, place)
            if self._tree.get(name, [LINK])[0] != LINK:
                yield name

    def _text(self, name: str) -> str:
        kind, digest = self._tree[name]
        self.files_used[name] = digest
        return "" if kind == LINK else text_of(blob_path(self._root, digest))


def _generates_tools(name: str, text: str) -> bool:
    """A repository rule may write a compiler wrapper that is no action's input, as TensorFlow's did."""
    if name.endswith(".tpl"):
        return text.startswith("#!")
    return "repository_rule(" in text and bool(MAKES_FILES.search(text))


def trace_of(value: str) -> Optional["re.Pattern[str]"]:
    """Finds a value in a file, also in the forms that scripts give it: `8.0,9.0` as `sm_80`."""
    pieces = (re.findall(r"[^\W_]+", piece) for piece in re.split(r"[,;\s]+", value))
    forms = [r"[\W_]*".join(runs) for runs in pieces if runs]
    return re.compile(rf"(?<![0-9])({'|'.join(forms)})(?![0-9])", re.IGNORECASE) if forms else None
