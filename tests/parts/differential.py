"""Seeded edits of a small program and its command line, each built with and without the compiler cache."""

import random
import re
import subprocess

SOURCE = """\
#include "near.h"
#include <far.h>
#if __has_include(<optional.h>)
const int kOptional = 100;
#else
const int kOptional = 200;
#endif
#ifndef LEVEL
#define LEVEL 0
#endif
int value(int n) {{
  {unused}
  switch (n) {{
    case 0: n += {number};
      {comment}
    case 1: n *= 3;
  }}
  return {spaces}n + NEAR + FAR + LEVEL + kOptional + __LINE__;
}}
#ifdef __CUDACC__
__host__ __device__ int by_pass() {{
#ifndef __CUDA_ARCH__
  return {host};
#elif __CUDA_ARCH__ >= 900
  return {newer};
#else
  return {older};
#endif
}}
int on_host() {{ return by_pass(); }}
namespace {{ __global__ void kernel(int* out) {{ *out = by_pass() + NEAR + FAR + LEVEL; }} }}
void* launch() {{ return (void*)kernel; }}
#endif
{assembly}
"""
EDITS = {
    "number": [1, 2],
    "unused": ["", "int unused;"],
    "comment": ["// fallthrough", "// nothing"],
    "spaces": ["", "      "],
    "near": [10, 20],
    "far": [1000, 2000],
    "shadow": [False, True],
    "optional": [False, True],
    "order": [["-Ione", "-Itwo"], ["-Itwo", "-Ione"], ["-isystem", "one", "-Itwo"]],
    "define": [[], ["-DLEVEL=5"], ["-DUNREAD=1"]],
    "flags": [["-O0"], ["-O2"], ["-O1", "-g"], ["-g", "-gsplit-dwarf"], ["-g3"], ["-O2", "-Werror"]],
    "blob": [None, "a", "b"],
    "response file": [False, True],
    "variable": ["", "three"],
}
CUDA_EDITS = {
    **{name: EDITS[name] for name in ("near", "shadow", "define", "unused")},
    "host": [7001, 7002],
    "newer": [9001, 9002],
    "older": [8001, 8002],
    "caps": [["80"], ["80", "90"]],
}


def states(edits, seed, rounds):
    """Each edit in turn, then random ones. Every other state undoes the last, so that there are hits."""
    chance = random.Random(seed)
    state = {name: values[0] for name, values in (EDITS | CUDA_EDITS).items()}
    yield state
    names = chance.sample(list(edits), len(edits))
    for number in range(rounds):
        name = names[number] if number < len(names) else chance.choice(names)
        edited = {**state, name: chance.choice([it for it in edits[name] if it != state[name]])}
        yield edited
        if chance.random() < 0.3:
            yield state
        else:
            state = edited if number >= len(names) or name != "blob" else state


def files_of(state, source):
    assembly = 'asm(".section .rodata\\n.inc" "bin \\"blob\\"\\n.text");' if state["blob"] else ""
    files = {
        source: SOURCE.format(**state, assembly=assembly),
        "two/near.h": f"#define NEAR {state['near']}\n",
        "one/far.h": f"#define FAR {state['far']}\n",
        "two/far.h": "#define FAR 5000\n",
        "three/optional.h": "",
        "blob": state["blob"] or "",
    }
    files |= {"near.h": "#define NEAR 77\n"} if state["shadow"] else {}
    return files | ({"two/optional.h": ""} if state["optional"] else {})


def build(job, state, argv, source, **env):
    """The status, all that was printed, and each file that was written."""
    files = files_of(state, source)
    if state["response file"]:
        files["options"], argv = "\n".join(f"'{word}'" for word in argv[1:]), [argv[0], "@options"]
    folder = job.sandbox(files)
    env |= {"CPATH": state["variable"]} if state["variable"] else {}
    process = job.start(folder, *argv, PWD="/proc/self/cwd", **env)
    printed = process.communicate()
    written = {path.name: path.read_bytes() for path in (folder / "out").iterdir() if not process.returncode}
    return process.returncode, printed, written, folder


def code_in(folder, cuobjdump):
    """The host's and the devices' instructions. Plain nvcc's objects differ in their names at every run."""
    commands = (["objdump", "-d", "--no-show-raw-insn", "-j.text", "out/a.o"], [cuobjdump, "-ptx", "out/a.o"])
    text = "".join(subprocess.check_output(it, cwd=folder, text=True) for it in commands)
    return re.sub(r"\w*(_GLOBAL__N_|_INTERNAL_|_cu_)\w*", "NAME", text)
