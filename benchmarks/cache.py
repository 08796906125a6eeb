"""The cache server's speed beside buildbox-casd, and its memory and scaling. docs/cache.md has the method.

python -m benchmarks.cache [mix] [reads] [s3] [bazel] [memory] [scale]
"""

import argparse
import asyncio
import contextlib
import hashlib
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.cache_load import Load, bazel_upload, compile_action, digest, for_each, upload
from farm.cache.content import Content
from farm.cache.disk.entries import Disk
from farm.cache.limits import GIB, MIB
from farm.cache.names import result_key
from farm.cache.wire import cache_pb2 as pb
from tests.parts import cache_peers
from tests.parts.cache_project import project
from tests.parts.cache_server import cache_server
from tests.parts.loopback import free_port, is_listening, wait_until
from tests.parts.minio import minio

ROUNDS = 6


class Casd:
    def __init__(self, folder):
        folder.mkdir()
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self.process = subprocess.Popen([cache_peers.casd(), f"--bind={self.address}", folder])
        wait_until(lambda: is_listening(port), "casd to start")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def family(server):
    """The server's process and its children, since the S3 uploader is one."""
    pid = server.process.pid
    children = [each.read_text().split() for each in Path(f"/proc/{pid}/task").glob("*/children")]
    return [pid, *(int(child) for some in children for child in some)]


def cpu_seconds(server):
    # What clock_getcpuclockid computes: a process's CPU clock, which counts threads that have ended.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in family(server))


def peak_mib(server):
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in family(server)]
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024


def show(what, ours, theirs, unit, target):
    print(
        f"{what:<52}{ours:9.2f} /{theirs:9.2f} {unit:<7}= {ours / theirs:.2f}x  (target {target})", flush=True
    )


async def cpu_of(servers, rounds, work):
    """Each server's CPU seconds over all rounds. They take turns, so that noise falls on all alike."""
    loads = [Load(server.address) for server in servers]
    before = [cpu_seconds(server) for server in servers]
    for number, given in enumerate(rounds):
        for load in loads[:: 1 if number % 2 else -1]:
            await work(load, given)
    await asyncio.sleep(5)  # farm records uses in the background, and that counts too.
    return [cpu_seconds(server) - earlier for server, earlier in zip(servers, before, strict=True)]


async def mix(folder):
    async def one_builds_and_three_reuse(load, actions):
        await for_each(actions, load.build)
        for _ in range(3):
            await for_each(actions, load.reuse)

    rng = random.Random(1)
    rounds = ([compile_action(rng) for _ in range(300)] for _ in range(ROUNDS))
    with cache_server(folder / "farm") as farm, Casd(folder / "casd") as casd:
        spent = await cpu_of([farm, casd], rounds, one_builds_and_three_reuse)
    show("CPU on a Bazel-like mix, farm / casd", *spent, "s", "1.25")


async def reads(folder):
    blobs = [random.Random(seed).randbytes(64 * MIB) for seed in range(8)]
    with cache_server(folder / "farm") as farm, Casd(folder / "casd") as casd:
        for server in (farm, casd):
            for data in blobs:
                await Load(server.address).write(iter(bazel_upload(data)))
        rounds = [list(map(digest, blobs))] * ROUNDS
        spent = await cpu_of([farm, casd], rounds, lambda load, wanted: for_each(wanted, load.read, 4))
    show("CPU on large reads, farm / casd", *(seconds / (ROUNDS / 2) for seconds in spent), "s/GiB", "0.5")


async def s3(folder):
    rng = random.Random(2)
    actions = [compile_action(rng) for _ in range(400)]
    with (
        minio(folder / "minio") as store,
        cache_server(folder / "backed", "--s3", store.url, env=store.env) as backed,
        cache_server(folder / "alone") as alone,
    ):
        for server in (backed, alone):
            await for_each(actions, Load(server.address).build)
        wait_until(lambda: backed.metric("s3_backlog_objects") == 0, "the backlog to drain")
        spent = await cpu_of(
            [backed, alone], [actions] * 3 * ROUNDS, lambda load, all_: for_each(all_, load.reuse)
        )
    show("CPU on hits from a warm disk, with S3 / without", *spent, "s", "1.10")


async def bazel(folder):
    actions, builds = 1000, 9
    with (
        minio(folder / "minio") as store,
        cache_server(folder / "farm") as farm,
        cache_server(folder / "backed", "--s3", store.url, env=store.env) as backed,
        Casd(folder / "casd") as casd,
        project(folder / "project", "9.0.0", actions) as work,
    ):

        def build(server):
            work.bazel("clean")
            started = time.perf_counter()
            _, hits = work.build(
                f"--remote_cache=grpc://{server.address}", "--noremote_cache_async", "--jobs=32"
            )
            return hits, time.perf_counter() - started

        seconds = {server: [] for server in (farm, backed, casd)}
        for server in seconds:
            build(server)
        wait_until(lambda: backed.metric("s3_backlog_objects") == 0, "the backlog to drain")
        order, missed = list(seconds), 0
        for number in range(-3, builds):  # The first three rounds warm Bazel's JVM.
            for server in order[number % 3 :] + order[: number % 3]:
                hits, took = build(server)
                assert hits == actions or server is casd, work.log
                missed = max(missed, actions - hits)
                seconds[server] += [took] * (number >= 0)
    median = {server: statistics.median(times) for server, times in seconds.items()}
    print(f"casd missed at most {missed} of the {actions} actions in a build")
    show("Fully cached Bazel build, farm / casd", median[farm], median[casd], "s", "1.05")
    show("Fully cached Bazel build, with S3 / without", median[backed], median[farm], "s", "1.10")


async def memory(folder):
    piece, count = random.Random(3).randbytes(MIB), 4 * GIB // MIB
    sha256 = hashlib.sha256()
    for _ in range(count):
        sha256.update(piece)
    blob = pb.Digest(hash=sha256.hexdigest(), size_bytes=4 * GIB)
    with minio(folder / "minio") as store:
        with cache_server(folder / "first", "--s3", store.url, env=store.env) as server:
            await Load(server.address).write(upload(blob, [piece] * count))
            wait_until(lambda: server.metric("s3_backlog_objects") == 0, "the backlog to drain", 900)
            inward = peak_mib(server)
        with cache_server(folder / "second", "--s3", store.url, env=store.env) as server:
            await Load(server.address).read(blob)
            outward = peak_mib(server)
    print(f"Peak memory, a 4 GiB blob in and on to S3: {inward:.0f} MiB  (target 300)")
    print(f"Peak memory, a 4 GiB blob from S3 and out: {outward:.0f} MiB  (target 300)")

    with cache_server(folder / "held") as server:
        load, session = Load(server.address), [("x-farm-session", "node"), ("x-farm-slots", "1")]
        lookups = [pb.GetActionResultRequest(action_digest=digest(b"%d" % n)) for n in range(10_050)]
        calls = [load.look_up(lookup.SerializeToString(), metadata=session) for lookup in lookups]
        await asyncio.to_thread(wait_until, lambda: server.metric("held_lookups") >= 10_000, "held lookups")
        print(f"Peak memory, 10,000 lookups held: {peak_mib(server):.0f} MiB  (target 300)", flush=True)
        for call in calls:
            call.cancel()


def fill(folder, entries):
    """Half of them results, each naming one small blob. Straight into the index, which saves minutes."""
    with contextlib.closing(Disk(folder)) as disk, disk.transaction():
        for number in range(entries // 2):
            data = b"%100d" % number
            blob = digest(data)
            result = pb.ActionResult(output_files=[pb.OutputFile(digest=blob)]).SerializeToString()
            action = result_key("action", "", f"{blob.hash}/{blob.size_bytes}")
            for key, body in ((blob.hash, data), (action, result)):
                row = (key, len(body), len(body), time.time())
                id_ = disk.index.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, 0, 0)", row).lastrowid
                disk.index.execute("INSERT INTO bodies VALUES (?, ?, ?)", (id_, Content.of(body).sums, body))


async def scale(folder):
    sizes, rng = (1_000_000, 100_000), random.Random(4)
    times = {size: {"start": [], "hit and read": [], "write": []} for size in sizes}

    @contextlib.contextmanager
    def timed(size, what):
        started = time.perf_counter()
        yield
        times[size][what].append(1000 * (time.perf_counter() - started))

    with contextlib.ExitStack() as stack:
        loads = {}
        for size in sizes:
            fill(folder / str(size), size)
        for size in sizes:
            with timed(size, "start"):
                loads[size] = Load(stack.enter_context(cache_server(folder / str(size))).address)
        for size in sizes * 3000:
            blob = digest(b"%100d" % rng.randrange(size // 2))
            with timed(size, "hit and read"):
                await loads[size].look_up(pb.GetActionResultRequest(action_digest=blob).SerializeToString())
                await loads[size].read(blob)
            with timed(size, "write"):
                await loads[size].write(iter(bazel_upload(rng.randbytes(4096))))
    for what in times[sizes[0]]:
        medians = [statistics.median(times[size][what]) for size in sizes]
        show(f"Median {what}, 1,000,000 / 100,000 entries", *medians, "ms", "flat")


PARTS = {part.__name__: part for part in (mix, reads, s3, bazel, memory, scale)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    chosen = parser.parse_args().parts or PARTS
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")

    async def run():
        for name in chosen:
            with tempfile.TemporaryDirectory(prefix="farm-benchmark-") as folder:
                await PARTS[name](Path(folder))

    asyncio.run(run())


if __name__ == "__main__":
    main()
