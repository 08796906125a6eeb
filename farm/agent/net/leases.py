"""The node's side of leases: it tells the cache what Bazel is really running."""

import json
import time
from typing import NamedTuple, Optional, Set

from farm.agent.bazel.activity import Activity
from farm.agent.net.grpc_client import Channel, dial
from farm.agent.net.methods import CAPABILITIES, HEALTH, REPORT
from farm.agent.net.protobuf import field
from farm.agent.protocol.bazel import PROBE_CACHE, CacheProbe, Remote
from farm.agent.protocol.operation import Call, loads

SERVING = b"\x08\x01"
TIMEOUT = 5.0
REPORT_ANYWAY = 1.0
MAX_FAILED = 100


class ReportReply(NamedTuple):
    """What the cache has counted for a session."""

    backlog: int = 0
    stored: int = 0
    starved: float = 0


@PROBE_CACHE.serves
def probe(remote: Remote, call: Call[None]) -> CacheProbe:
    channel = Channel(remote, 3 * TIMEOUT)
    try:
        if remote.url.startswith("http"):
            dial(remote, TIMEOUT).close()
            return CacheProbe()
        if channel.call(CAPABILITIES, field(1, remote.instance)) is None:
            return CacheProbe("it refused the call; check the token, the headers and the instance name")
        if channel.call(REPORT, b"") is not None:
            return CacheProbe(own=True)
        # Some servers call any service healthy, so farm's is the one that knows its own and no other.
        own = _knows(channel, b"farm.v1.Leases") and not _knows(channel, b"farm.v1.None")
        return CacheProbe(own=own, read_only=own)
    except OSError as error:
        return CacheProbe(str(error) or type(error).__name__)


def _knows(channel: Channel, service: bytes) -> bool:
    return channel.call(HEALTH, field(1, service)) == SERVING


class Reporter:
    """Reports for one job, and adds up what the cache answers."""

    def __init__(self, remote: Remote, session: str) -> None:
        self.backlog, self.stored, self.starved = 0, 0, 0.0
        self._channel = Channel(remote, TIMEOUT)
        self._session = session
        self._last_room = (0, 0)
        self._failed: Set[str] = set()
        self._last_reply = ReportReply()
        self._last_activity: Optional[Activity] = None
        self._last_time = 0.0

    def report(self, activity: Activity, failed: Set[str], slots: int, ahead: int, closing: bool) -> None:
        """A cache out of reach costs sharing and nothing else, so failures pass in silence."""
        self._failed |= failed
        settled = self._last_activity and activity.pids == self._last_activity.pids and activity.pids
        is_news = closing or failed or self._last_room != (slots, ahead)
        self._last_room = (slots, ahead)
        if settled and not is_news and time.monotonic() - self._last_time < REPORT_ANYWAY:
            return
        self._last_activity, self._last_time = activity, time.monotonic()
        report = {
            "session": self._session,
            "slots": slots,
            "ahead": ahead,
            "ages": [round(age, 2) for age in activity.ages],
            "busy": activity.busy,
            "failed": sorted(self._failed)[:MAX_FAILED],
            "closing": closing,
        }
        try:
            answer = self._channel.call(REPORT, json.dumps(report).encode())
        except OSError:
            return
        if answer is None:
            return
        reply = loads(ReportReply, answer)
        self._failed.clear()
        self.backlog = reply.backlog
        self.stored += max(0, reply.stored - self._last_reply.stored)  # A restarted cache counts from zero.
        self.starved += max(0, reply.starved - self._last_reply.starved)
        self._last_reply = reply
