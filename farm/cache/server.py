"""A cache server from start to end: open the tiers, listen, keep house, and drain on the way out."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import resource
import signal
import socket
import sqlite3
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import uvloop

from farm.cache.access import Tokens, check_exposure, read_tls, tls_context
from farm.cache.action_cache import ActionCache
from farm.cache.disk.entries import Disk
from farm.cache.disk.folder import scratch_folder
from farm.cache.downloads import AllowedHosts, Downloader
from farm.cache.limits import MAX_BLOB, MIB
from farm.cache.rpc.router import CacheParts
from farm.cache.rpc.services import METHODS
from farm.cache.rpc.transport import GrpcServer
from farm.cache.settings import Address, Settings
from farm.cache.store import CacheStore
from farm.cache.traffic import Traffic
from farm.cache.transfers import Transfers
from farm.errors import FleetError
from farm.units import counted, format_size

if TYPE_CHECKING:
    from farm.cache.s3.store import S3Store

log = logging.getLogger(__name__)

_GRACE_SECONDS = 5
_HOUSEKEEPING_SECONDS = 5
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def serve(
    settings: Settings, *, on_ready: Callable[[Address], None], on_progress: Callable[[str], None]
) -> str | None:
    """Runs until SIGTERM or SIGINT. Returns a note if it was too small, or left something waiting for S3."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("farm").setLevel(logging.INFO)
    check_exposure(settings)
    return uvloop.run(_serve(settings, on_ready, on_progress))


async def _serve(
    settings: Settings, on_ready: Callable[[Address], None], on_progress: Callable[[str], None]
) -> str | None:
    stopping, give_up = _signals()
    allowed_hosts = AllowedHosts(settings.download_hosts)
    # Even without HTTP, since of a wrong file gRPC would only say that it cannot listen.
    tls = tls_context(settings.tls) if settings.tls else None
    server = GrpcServer()
    address = _bind(server, settings)

    async with contextlib.AsyncExitStack() as stack:
        disk, s3, scratch = _open_tiers(settings, stack)
        store, traffic = s3 or CacheStore(disk), Traffic()
        actions = ActionCache(store, traffic)
        transfers = Transfers(scratch, min(MAX_BLOB, settings.max_size), traffic)
        downloads = Downloader(store, actions, allowed_hosts, transfers.staging, traffic)
        _in_background(stack, actions.leases.run())
        _in_background(stack, _keep_house(disk, transfers))
        if settings.metrics_listen:
            from farm.cache.metrics import measure, serve_metrics

            serve_metrics(settings.metrics_listen, partial(measure, traffic, disk, actions.leases, s3))
        cache = CacheParts(store, actions, transfers, downloads, traffic, stopping)
        tokens = Tokens(settings.write_tokens, settings.read_tokens)
        http = await stack.enter_async_context(contextlib.AsyncExitStack())
        if settings.http_listen:
            from farm.cache.http_cache import serving_http

            await http.enter_async_context(serving_http(settings.http_listen, tls, cache, tokens))
        _tune_process()
        server.start({method.path: method.handler(cache, tokens) for method in METHODS})
        on_ready(address)

        await _until_stopped(stopping, traffic, settings.idle_seconds)
        actions.leases.release_all()
        await asyncio.gather(server.stop(_GRACE_SECONDS), http.aclose())
        return await s3.backlog.drain(on_progress, give_up) if s3 else _too_small(disk)


def _too_small(disk: Disk) -> str | None:
    if not disk.broken_promises:
        return None
    dropped = f"{counted(disk.broken_promises, 'file')} that builds had used in the last hours"
    return f"The cache's {format_size(disk.limit)} filled up, and it dropped {dropped}. Give it more, or S3."


def _signals() -> tuple[asyncio.Event, asyncio.Event]:
    """The first signal stops the server. A second one cuts its drain short."""
    first, second = asyncio.Event(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: (second if first.is_set() else first).set()
        )
    return first, second


def _open_tiers(settings: Settings, stack: contextlib.AsyncExitStack) -> "tuple[Disk, S3Store | None, str]":
    """The disk, the store that puts a bucket behind it if there is one, and the folder for uploads."""
    objects = None
    if settings.s3:
        from farm.cache.s3.store import S3Store, connect

        objects = connect(settings.s3)
    disk = Disk(settings.folder, settings.max_size, bucket=objects.bucket.url if objects else None)
    stack.callback(disk.close)
    scratch = stack.enter_context(scratch_folder(settings.folder))
    if objects is None:
        return disk, None, scratch
    s3 = S3Store(disk, objects, scratch)
    stack.callback(s3.close)
    _in_background(stack, s3.watch())
    _in_background(stack, s3.backlog.run())
    return disk, s3, scratch


def _in_background(stack: contextlib.AsyncExitStack, chore: Coroutine[None, None, None]) -> None:
    task = asyncio.create_task(chore)
    stack.push_async_callback(asyncio.wait, [task])
    stack.callback(task.cancel)


def _bind(server: GrpcServer, settings: Settings) -> Address:
    address, tls = settings.listen, read_tls(settings.tls) if settings.tls else None
    remedy = "Choose a free port, on an address of this machine."
    try:
        # gRPC does not say why it cannot listen, so ask the system first.
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        socket.create_server((address.host, address.port), family=family).close()
    except OSError as error:
        raise FleetError(
            f"cannot listen on {address}: {str(error.strerror).partition(' (')[0]}", remedy=remedy
        ) from error
    if not (port := server.bind(str(address), tls)):
        raise FleetError(f"cannot listen on {address}", remedy=remedy)
    return replace(address, port=port)


def _tune_process() -> None:
    # glibc would map and unmap every 1 MiB message, which costs more than sending it.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 8 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 32 * MIB)
    # Every large blob in transit is an open file.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Calls make many short-lived objects and few cycles.
    gc.freeze()
    gc.set_threshold(20_000)


async def _keep_house(disk: Disk, transfers: Transfers) -> None:
    while True:
        transfers.forget_stale_uploads()
        try:
            disk.record_uses()
            while disk.evict(down_to=disk.limit) or disk.shrink(spare=disk.limit // 32):
                await asyncio.sleep(0.01)
        except (OSError, sqlite3.Error) as error:
            log.warning("cannot tidy the cache's disk: %s", error)
        await asyncio.sleep(_HOUSEKEEPING_SECONDS)


async def _until_stopped(stopping: asyncio.Event, traffic: Traffic, idle_seconds: float | None) -> None:
    while not stopping.is_set():
        patience = idle_seconds and traffic.last_call + idle_seconds - time.monotonic()
        if patience is not None and patience <= 0:
            log.info("stopping, since no call has come for a long time")
            stopping.set()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), patience)
