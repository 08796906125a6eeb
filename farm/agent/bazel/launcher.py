"""The `bazel` that a job's steps find on PATH. It salts the keys, picks the output base and adds the cache.

Salts are worked out at each call, because a configure step or a script decides only then what Bazel gets.
"""

import contextlib
import itertools
import os
import re
import shlex
import subprocess
from typing import Dict, List, Mapping, NamedTuple, Sequence, Tuple

from farm.agent.bazel import bases, bazelrc, chosen_tools, keys
from farm.agent.bazel.rc_overrides import Overrides
from farm.agent.call import Json
from farm.system import files

BUILDING = ("build", "test", "run", "coverage")
WITHOUT_WORKSPACE = ("", "version", "help", "license")
WORKSPACE_FILES = ("MODULE.bazel", "REPO.bazel", "WORKSPACE.bazel", "WORKSPACE")
STARTUP_FLAGS_WITH_VALUE = ("--bazelrc", "--output_base", "--output_user_root", "--host_jvm_args")
RC_CHOICES = re.compile(r"--bazelrc=.*|--(no)?(system_rc|workspace_rc|home_rc|ignore_all_rc_files)")
SKIP_WRAPPER = "BAZELISK_SKIP_WRAPPER"
SHELL_NOISE = re.compile(r"FARM_.*|_|PWD|OLDPWD|SHLVL|LC_CTYPE|VIRTUAL_ENV|PATH|BAZEL_REAL|" + SKIP_WRAPPER)
NO_CREDENTIALS = "#!/bin/sh\ncat > /dev/null\necho '{}'\n"


class CommandLine(NamedTuple):
    startup: List[str]
    command: str
    options: List[str]
    rest: List[str]
    """`--` and what follows it."""


def main(root: str, folder: str, *arguments: str) -> None:
    job = files.read_json(os.path.join(folder, "job.json"))
    bazel = job["bazel"]
    workspace = _find_workspace() or job["workspace"]
    line = _split(arguments)
    if "--version" in line.startup:  # Bazel takes it only alone, and conda's needs other startup options.
        print("bazel", bazel["version"])
        return
    call, private = _next_call(folder)
    # A person's shell is full of variables that the cell never had.
    given = job["env"] if job["interactive"] else os.environ
    chosen = {name: it for name, it in given.items() if not SHELL_NOISE.fullmatch(name)}
    env = {**job["node_env"], **bazel["env"], **chosen, "PATH": bazel["path"]}
    rc_files = bazelrc.RcFiles(workspace, _rc_paths(line.startup, workspace, env))
    options = rc_files.in_force(bazel["flags"] + line.options)
    values = _values(root, folder, job, env, options)

    program, env[SKIP_WRAPPER] = bazel["command"], "true"
    wrapper = os.path.join(workspace, "tools", "bazel")
    if os.path.isfile(wrapper) and os.access(wrapper, os.X_OK) and not os.environ.get(SKIP_WRAPPER):
        _run_behind(wrapper, folder, arguments)
        program, env["BAZEL_REAL"] = [wrapper], _script(private, "bazel", f"{_sh(bazel['command'])}\n")
        values.append(keys.Value("tools/bazel", "", files.sha256(wrapper)))

    # These flags hold the cache's token, so they travel in a private file and not as arguments.
    flags = bazel["default_flags"] + _credential_flags(options, bazel["own_host"], private) + bazel["flags"]
    builds = line.command in BUILDING
    rc = _write_rc(private, rc_files, bazel, line.command if builds else "build", flags)
    startup = [word for word in line.startup if not RC_CHOICES.fullmatch(word)]
    startup += ["--nosystem_rc", "--noworkspace_rc", "--nohome_rc", f"--bazelrc={rc}"]
    startup += bazel["startup_flags"]

    def command_in(base: str, words: List[str]) -> List[str]:
        return [*program, *startup, f"--output_base={base}", *words]

    def run_quietly(base: str, words: List[str]) -> bool:
        quiet = subprocess.DEVNULL
        return not subprocess.call(command_in(base, words), env=env, stdin=quiet, stdout=quiet, stderr=quiet)

    if line.command in WITHOUT_WORKSPACE:
        base = os.path.join(root, "bases", keys.short_hash(bazel["command"]))
        os.execve(program[0], command_in(base, [*filter(None, [line.command]), *line.options]), env)

    salts = keys.salts(values, bazel["narrowed"], bazel["untracked"])
    setting = bases.Setting(salts.everything + salts.all_narrowed, keys.by_name(values))
    base = bases.claim(root, [workspace, bazel["command"]], setting, folder if builds else "", run_quietly)
    added = [f"--experimental_workspace_rules_log_file={bases.new_log(base)}"]
    if builds:
        line.options[:0] = [flag for flag in flags if "\n" in flag]  # An rc file cannot hold those.
        added += _final_flags(bazel, salts, folder, call)
        files.write_json(os.path.join(folder, f"call-{call}.json"), {"base": base, "key": salts.parts})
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


def _values(
    root: str, folder: str, job: Json, env: Mapping[str, str], options: List[bazelrc.Option]
) -> List[keys.Value]:
    bazel = job["bazel"]
    values = [keys.Value(*value) for value in bazel["values"]]
    # The toolchain's own variables are left out: its fingerprint stands for them, wherever it is installed.
    unkeyed = {**job["node_env"], **bazel["env"], "PATH": bazel["path"]}
    values += [keys.Value("env", name, value) for name, value in env.items() if unkeyed.get(name) != value]
    for (flag, name), given in bazelrc.env_settings(options, env).items():
        values += [keys.Value(flag, name, value) for value in (*given, "\n".join(given))]  # And their order.
    # farm's value takes the place of the project's, which must still be able to retire old results.
    values += [keys.Value(flag, "", value) for flag, value in options if value and "cache-silo-key=" in value]
    began = os.stat(os.path.join(folder, "job.json")).st_ctime
    return values + chosen_tools.measured(root, values, bazel["path"].split(":"), bazel["store"], began)


def _run_behind(wrapper: str, folder: str, arguments: Sequence[str]) -> None:
    """Hands over to a wrapper that will call this program back, so that all it adds is seen and salted."""
    with open(wrapper, "rb") as file:
        if b"BAZEL_REAL" not in file.read():
            return
    env = {**os.environ, SKIP_WRAPPER: "true", "BAZEL_REAL": os.path.join(folder, "bin", "bazel")}
    os.execve(wrapper, [wrapper, *arguments], env)


def _credential_flags(options: List[bazelrc.Option], host: str, private: str) -> List[str]:
    """The project's credential helper still serves its downloads, but is not asked about farm's cache."""
    helpers = [option.flag for option in options if option.flag.endswith("credential_helper")]
    if not helpers or not re.fullmatch(r"[\w.-]+", host):
        return []
    return [f"{helpers[0]}={host}={_script(private, 'no-credentials', NO_CREDENTIALS)}"]


def _write_rc(private: str, rc_files: bazelrc.RcFiles, bazel: Json, command: str, flags: List[str]) -> str:
    lines = [["import", path] for path in rc_files.rewrite(Overrides(*bazel["overrides"]).apply, private)]
    lines.append(["common", *bazel["archive_flags"]])  # `query` and `mod` read no `build` line.
    # Under the command's own name, or the project's `test` lines would override the cell's flags.
    lines.append([command, *(flag for flag in flags if "\n" not in flag)])
    path = os.path.join(private, "farm.bazelrc")
    files.write_text(path, "".join(map(bazelrc.rc_line, lines)))
    return path


def _final_flags(bazel: Json, salts: keys.Salts, folder: str, call: str) -> List[str]:
    fields = {"call": call, "key": salts.everything, "narrowed": salts.all_narrowed}
    final = [_fill(flag, fields) for flag in bazel["final_flags"]]
    for name, salt in sorted(salts.narrowed.items()):
        final += [_fill(flag, {"salt": salt}) for flag in bazel["narrowed"][name]]
    files.write_text(os.path.join(folder, f"salts-{call}.cfg"), _fill(bazel["scrubbing"], fields))
    return final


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


def _script(folder: str, name: str, text: str) -> str:
    files.write_text(os.path.join(folder, name), text, 0o700)
    return os.path.join(folder, name)


def _sh(command: Sequence[str]) -> str:
    return f'#!/bin/sh\nexec {" ".join(map(shlex.quote, command))} "$@"'


def _fill(template: str, fields: Dict[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda match: fields.get(match.group(1), match.group()), template)
