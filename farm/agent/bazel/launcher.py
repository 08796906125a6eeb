"""The `bazel` that a job's steps find on PATH. It salts the keys, picks the output base and adds the cache.

Salts are worked out at each call, because a configure step or a script decides only then what Bazel gets.
"""

import contextlib
import itertools
import os
import re
import subprocess
from typing import List, Mapping, NamedTuple, Sequence, Tuple
from urllib.parse import urlsplit

from farm.agent.bazel import bases, bazelrc, flags
from farm.agent.bazel.build_events import Launch
from farm.agent.bazel.rc_overrides import has_login, override
from farm.agent.bazel.salting import SILO_PROPERTY, Salting, by_name
from farm.agent.bazel.unseen import mentions, search
from farm.agent.images.inside import from_outside
from farm.agent.job.folder import StartedJob, read_job
from farm.agent.protocol import operation
from farm.agent.protocol.bazel import Remote, Value, parse_version
from farm.agent.protocol.sources import WORKSPACE_FILES
from farm.system import files

BUILDING = ("build", "test", "run", "coverage")
WITHOUT_WORKSPACE = ("", "version", "help", "license")
STARTUP_FLAGS_WITH_VALUE = ("--bazelrc", "--output_base", "--output_user_root", "--host_jvm_args")
RC_CHOICES = re.compile(r"--bazelrc=.*|--(no)?(system_rc|workspace_rc|home_rc|ignore_all_rc_files)")
SKIP_WRAPPER = "BAZELISK_SKIP_WRAPPER"
SHELL_NOISE = re.compile(r"FARM_.*|_|PWD|OLDPWD|SHLVL|LC_CTYPE|VIRTUAL_ENV|PATH|BAZEL_REAL|" + SKIP_WRAPPER)
NO_CREDENTIALS = ["/bin/sh", "-c", "cat > /dev/null; echo '{}'"]


class CommandLine(NamedTuple):
    """The arguments of a call of Bazel."""

    startup: List[str]
    command: str
    options: List[str]
    rest: List[str]
    """`--` and what follows it."""


def main(root: str, folder: str, *arguments: str) -> None:
    job, line = read_job(folder), _split(arguments)
    bazel, workspace = job.spec.bazel, _find_workspace() or job.spec.workspace
    if "--version" in line.startup:  # Bazel takes it only alone, and conda's needs other startup options.
        print("bazel", bazel.version)
        return
    call, private = _next_call(folder)
    # A person's shell is full of variables that the cell never had.
    given = job.spec.env if job.spec.interactive else os.environ
    chosen = {name: it for name, it in given.items() if not SHELL_NOISE.fullmatch(name)}
    env = {**job.node_env, **bazel.env, **chosen, "PATH": bazel.path}
    rc_files = bazelrc.RcFiles(workspace, _rc_paths(line.startup, workspace, env))
    options = rc_files.in_force([*bazel.flags, *line.options])
    values = _values(job, env, options)

    program, env[SKIP_WRAPPER] = bazel.command, "true"
    wrapper = os.path.join(workspace, "tools", "bazel")
    if os.path.isfile(wrapper) and os.access(wrapper, os.X_OK) and not os.environ.get(SKIP_WRAPPER):
        _run_behind(wrapper, folder, arguments)
        program, env["BAZEL_REAL"] = [wrapper], files.write_launcher(f"{private}/bazel", bazel.command)
        values.append(Value("tools/bazel", "", files.sha256(wrapper)))

    # These flags hold the cache's token, so they travel in a private file and not as arguments.
    builds, mirror = line.command in BUILDING, flags.mirror_flags(bazel, root)
    own = [
        *flags.default_flags(job.spec),
        *(flags.wrapper_flags(root, job.spec.slots) if job.spec.shares_compiles else ()),
        *mirror,
        *_credential_flags(options, bazel.remote, private),
        *bazel.flags,
    ]
    lines = [["import", path] for path in rc_files.rewrite(lambda it: override(it, bazel.remote), private)]
    lines.append(["common", *mirror])  # `query` and `mod` read no `build` line.
    # Under the command's own name, or the project's `test` lines would override the cell's flags.
    lines.append([line.command if builds else "build", *(flag for flag in own if "\n" not in flag)])
    files.write_text(f"{private}/farm.bazelrc", "".join(map(bazelrc.rc_line, lines)))
    startup = [word for word in line.startup if not RC_CHOICES.fullmatch(word)] + flags.startup_flags(root)
    startup += ["--nosystem_rc", "--noworkspace_rc", "--nohome_rc", f"--bazelrc={private}/farm.bazelrc"]

    def command_in(base: str, words: List[str]) -> List[str]:
        return [*program, *startup, f"--output_base={base}", *words]

    def run_quietly(base: str, words: List[str]) -> bool:
        quiet = subprocess.DEVNULL
        return not subprocess.call(command_in(base, words), env=env, stdin=quiet, stdout=quiet, stderr=quiet)

    server = from_outside(list(bazel.command))  # A server that is warm in one image must serve no other.
    if line.command in WITHOUT_WORKSPACE:
        base = os.path.join(root, "bases", files.short_hash(server))
        os.execve(program[0], command_in(base, [*filter(None, [line.command]), *line.options]), env)

    def salted(values: List[Value]) -> Salting:
        return Salting(values, bazel.affects, parse_version(bazel.version), bazel.remote)

    salting = salted(values)
    setting = bases.Setting(salting.salts.whole, by_name(values))
    if builds:
        contents = search.measured(root, job, values, options, rc_files.files_read)
        setting.values[bases.CONTENTS] = salted(contents).salts.whole
        salting = salted([*values, *contents])
    salts = salting.salts
    base = bases.claim(root, [workspace, server], setting, folder if builds else "", run_quietly)
    added = [f"--experimental_workspace_rules_log_file={bases.new_log(base)}"]
    if builds:
        line.options[:0] = [flag for flag in own if "\n" in flag]  # An rc file cannot hold those.
        added += flags.final_flags(job.spec, folder, call, salts.everything, job.overbooks) + salting.flags(
            f"{private}/salts.cfg"
        )
        files.write_text(f"{private}/salts.cfg", salting.scrubbing())
        operation.save(os.path.join(folder, f"call-{call}.json"), Launch(base, salts.parts))
        _link_usual_names(workspace, options)
    os.execve(program[0], command_in(base, [line.command, *line.options, *added, *line.rest]), env)


def _find_workspace() -> str:
    """As Bazel does: a step may have gone into another."""
    folder = os.getcwd()
    while not any(os.path.isfile(os.path.join(folder, name)) for name in WORKSPACE_FILES):
        if folder == "/":
            return ""
        folder = os.path.dirname(folder)
    return folder


def _split(arguments: Sequence[str]) -> CommandLine:
    words, startup = list(arguments), []
    while words and words[0].startswith("-"):
        word = words.pop(0)
        startup.append(f"{word}={words.pop(0)}" if words and word in STARTUP_FLAGS_WITH_VALUE else word)
    end = words.index("--") if "--" in words else len(words)
    return CommandLine(startup, "".join(words[:1]), words[1:end], words[end:])


def _rc_paths(startup: List[str], workspace: str, env: Mapping[str, str]) -> List[str]:
    """The rc files that Bazel would read by itself, in order."""
    if "--ignore_all_rc_files" in startup:
        return []
    usual = {
        "--nosystem_rc": bazelrc.SYSTEM_RC,
        "--noworkspace_rc": os.path.join(workspace, ".bazelrc"),
        "--nohome_rc": os.path.join(env.get("HOME", "/"), ".bazelrc"),
    }
    paths = [path for refusal, path in usual.items() if refusal not in startup and os.path.isfile(path)]
    named = (word.partition("=")[2] for word in startup if word.startswith("--bazelrc="))
    return paths + [os.path.abspath(path) for path in itertools.takewhile("/dev/null".__ne__, named)]


def _values(job: StartedJob, env: Mapping[str, str], options: List[bazelrc.Option]) -> List[Value]:
    bazel = job.spec.bazel
    # The toolchain's own variables are left out: its fingerprint stands for them, wherever it is installed.
    unkeyed = {**job.node_env, **bazel.env, "PATH": bazel.path}
    # An axis that a script gets is in the key, unless it only lists targets.
    values = [
        it for it in bazel.values if not (it.name.startswith("FARM_") and mentions.are_targets(it.value))
    ]
    values += [Value("env", name, it) for name, it in env.items() if unkeyed.get(name) != it]
    for (flag, name), given in bazelrc.env_settings(options, env).items():
        values += [Value(flag, name, value) for value in (*given, "\n".join(given))]  # And their order.
    # farm's value takes the place of the project's, which must still be able to retire old results.
    values += [Value(flag, "", value) for flag, value in options if value and f"{SILO_PROPERTY}=" in value]
    return values


def _run_behind(wrapper: str, folder: str, arguments: Sequence[str]) -> None:
    """Hands over to a wrapper that will call this program back, so that all it adds is seen and salted."""
    with open(wrapper, "rb") as file:
        if b"BAZEL_REAL" not in file.read():
            return
    env = {**os.environ, SKIP_WRAPPER: "true", "BAZEL_REAL": os.path.join(folder, "bin", "bazel")}
    os.execve(wrapper, [wrapper, *arguments], env)


def _credential_flags(options: List[bazelrc.Option], remote: Remote, private: str) -> List[str]:
    """The project's credential helper still serves its downloads, but is not asked about farm's cache."""
    helpers = [option.flag for option in options if option.flag.endswith("credential_helper")]
    host = urlsplit(remote.url).hostname or ""
    if not (helpers and has_login(remote) and re.fullmatch(r"[\w.-]+", host)):
        return []
    return [f"{helpers[0]}={host}={files.write_launcher(f'{private}/no-credentials', NO_CREDENTIALS)}"]


def _link_usual_names(workspace: str, options: List[bazelrc.Option]) -> None:
    """With a `--symlink_prefix`, the project's scripts use its names, and recipes still use `bazel-bin`."""
    prefixes = [value for flag, value in options if flag == "--symlink_prefix" and value is not None]
    for name in ("bin", "out", "testlogs") if prefixes and prefixes[-1] not in ("/", "bazel-") else ():
        with contextlib.suppress(FileExistsError):
            os.symlink(prefixes[-1] + name, os.path.join(workspace, f"bazel-{name}"))


def _next_call(folder: str) -> Tuple[str, str]:
    """This call's number, and a folder for the files that hold its secrets."""
    for number in itertools.count(1):
        private = os.path.join(folder, f"{number}.private")
        with contextlib.suppress(FileExistsError):
            os.mkdir(private, 0o700)
            break
    return str(number), private
