"""A Bazel workspace whose actions sleep and sign a ledger.

Sleeping lets one small machine stand in for a fleet, and the ledger counts what really ran, whatever farm
reports. Each flavor (`--define=flavor=NAME`) needs every shared action, its own actions and one link.
"""

import collections
import hashlib
import itertools
from pathlib import Path

QUICK_JVM = "startup --host_jvm_args=-XX:TieredStopAtLevel=1\n"
"""A JVM that lives for seconds wastes its time on the optimising compiler."""
BAZELRC = "common --noenable_bzlmod --repository_disable_download\n" + QUICK_JVM

RULES = """\
SCRIPT = '''
name=$1 output=$2 ledger=$3 seconds=$4 status=$5; shift 5
echo "start $name $(date +%s.%N) $PWD" >> "$ledger"
sleep "$seconds"
while [ -e "$ledger.hold" ]; do sleep 0.1; done
{ echo "$name"; cat "$@" < /dev/null; } | sha256sum | cut -c-64 > "$output"
echo "end $name $(date +%s.%N) $PWD" >> "$ledger"
[ "$status" = 0 ] || { echo "$name.cc:1:1: error: this action fails"; exit "$status"; }
'''

def _resources(os, inputs):
    return {"cpu": CORES}

def _action(ctx, name, inputs, seconds):
    output = ctx.actions.declare_file(name + ".out")
    requirements = {"no-sandbox": ""}
    if name == ctx.attr.unshared:
        requirements["no-remote-cache-upload"] = ""
    status = "1" if name == ctx.attr.failing else "0"
    ctx.actions.run_shell(
        command = SCRIPT,
        arguments = [name, output.path, ctx.attr.ledger, seconds, status] + [it.path for it in inputs],
        inputs = inputs,
        outputs = [output],
        env = {"PATH": "/usr/bin:/bin"},
        execution_requirements = requirements,
        mnemonic = "Work",
        MORE
    )
    return output

def _workload(ctx):
    flavor = ctx.var.get("flavor", "plain")
    outputs = []
    for layer in range(ctx.attr.layers):
        inputs = outputs[-1:]
        for n in range(ctx.attr.shared // ctx.attr.layers):
            outputs.append(_action(ctx, "shared-%d-%d" % (layer, n), inputs, ctx.attr.seconds))
    for n in range(ctx.attr.own):
        outputs.append(_action(ctx, "own-%s-%d" % (flavor, n), [], ctx.attr.seconds))
    return [DefaultInfo(files = depset([_action(ctx, "link-" + flavor, outputs, "0")]))]

workload = rule(_workload, attrs = dict(
    [(name, attr.int()) for name in ("shared", "own", "layers")] +
    [(name, attr.string()) for name in ("seconds", "ledger", "failing", "unshared")],
))
"""

Entry = collections.namedtuple("Entry", "event action time folder")


class Workload:
    def __init__(
        self, folder, *, shared=96, own=8, layers=1, seconds=4, failing="", unshared="", salt="", cores=1
    ):
        """Another `salt` gives every action another key."""
        self.folder = Path(folder)
        self.ledger = self.folder.with_name(self.folder.name + ".ledger")
        self.shared, self.own, self.layers = shared, own, layers
        self.folder.mkdir(parents=True, exist_ok=True)
        self.ledger.write_text("")
        files = {
            "WORKSPACE": "",
            ".bazelrc": BAZELRC,
            "workload.bzl": RULES.replace("; shift 5", f"; shift 5  # {salt}")
            .replace("CORES", str(cores))
            .replace("MORE", "resource_set = _resources," if cores > 1 else ""),
            "BUILD": (
                'load(":workload.bzl", "workload")\n'
                f'workload(name = "all_parts", shared = {shared}, own = {own}, layers = {layers}, '
                f'seconds = "{seconds}", ledger = "{self.ledger}", '
                f'failing = "{failing}", unshared = "{unshared}")\n'
            ),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def matrix(self, flavors, **more):
        return {
            "name": "workload",
            "source": str(self.folder),
            "matrix": {"flavor": list(flavors)},
            "toolchain": {"bazel": {"version": "7.7.1", "from": "conda"}},
            "targets": ["//:all_parts"],
            "flags": ["--define=flavor=${{ matrix.flavor }}"],
            "artifacts": ["bazel-bin/link-*.out"],
            **more,
        }

    def entries(self):
        fields = (line.split(" ", 3) for line in self.ledger.read_text().splitlines())
        return [Entry(event, action, float(time), folder) for event, action, time, folder in fields]

    def ran(self):
        """How often each action started."""
        return collections.Counter(entry.action for entry in self.entries() if entry.event == "start")

    def most_at_once(self, root):
        """On the node with this root."""
        there = sorted(
            (it for it in self.entries() if it.folder.startswith(f"{root}/")), key=lambda it: it.time
        )
        return max(itertools.accumulate(1 if it.event == "start" else -1 for it in there), default=0)

    def hold(self):
        """Keeps every action from ending until the returned file is removed."""
        flag = Path(f"{self.ledger}.hold")
        flag.touch()
        return flag

    def expected(self, flavor):
        """What a flavor's artifact must hold."""

        def output(name, inputs):
            return hashlib.sha256("".join([f"{name}\n", *inputs]).encode()).hexdigest() + "\n"

        outputs = []
        for layer in range(self.layers):
            inputs = outputs[-1:]
            outputs += [output(f"shared-{layer}-{n}", inputs) for n in range(self.shared // self.layers)]
        outputs += [output(f"own-{flavor}-{n}", []) for n in range(self.own)]
        return output(f"link-{flavor}", outputs)
