"""Between orders and a lock's pins: an order for exactly the pinned files, and the pin of an order."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from farm.config.pins import PinnedFile, PinnedTool, Pins
from farm.errors import BadInput
from farm.toolchains.bundles import Archive, Bundle, Machine, Order

RELOCK = "Run `farm lock` with such a node in the fleet, and commit the file."


def pinned(order: Order, pins: Pins | None, machine: Machine) -> Order:
    """The lock is for the same wishes, so it wins even where farm would by now choose another compiler.

    Only Bazel's version is chosen outside the matrix, by each source's `.bazelversion`.
    """
    platform = pins and pins.on(machine.arch, machine.glibc)
    own = (it for it in (platform.tools if platform else ()) if it.tool == order.tool)
    pin = next((it for it in own if it.tool != "bazel" or it.asked == order.version), None)
    if not pin:
        if pins and pins.strict:
            cause = f"the lock has no {order.title} for {machine.arch} with glibc {machine.glibc}"
            raise BadInput(cause, place="--locked", remedy=RELOCK)
        return order

    def resolve() -> Bundle:
        if order.base:
            base = order.base().rstrip("/")
            archives = (
                Archive(name=it.name, sha256=it.sha256, size=it.size, url=f"{base}/{it.path}")
                for it in pin.files
            )
            return Bundle(tool=pin.tool, version=pin.version, archives=tuple(archives), finish=pin.finish)
        bundle = order.resolve()  # Its address or its path names one file, which only has to be the same.
        check_pinned(bundle.archives, pin.files)
        return bundle

    terms = (*order.terms, pin.finish, [it.sha256 for it in pin.files])
    return replace(order, version=pin.asked, terms=terms, resolve=resolve)


def pin_of(order: Order, bundle: Bundle) -> PinnedTool:
    def path(url: str) -> str:
        if not order.base:
            return ""
        below = url.removeprefix(order.base().rstrip("/") + "/")
        # A channel may keep its files elsewhere.
        return "/".join(url.split("/")[-2:]) if below == url else below

    files = (
        PinnedFile(name=it.name, sha256=it.sha256, size=it.size, path=path(it.url or ""))
        for it in bundle.archives
    )
    return PinnedTool(
        tool=order.tool, asked=order.version, version=bundle.version, finish=bundle.finish, files=tuple(files)
    )


def check_pinned(archives: Iterable[Archive], files: Sequence[PinnedFile]) -> None:
    checksums = {it.sha256.lower() for it in files}
    for archive in (it for it in archives if it.sha256.lower() not in checksums):
        raise BadInput(
            f"its checksum is {archive.sha256}, which the lock does not have",
            place=archive.name,
            remedy="If the file was meant to change, run `farm lock --refresh`.",
        )
