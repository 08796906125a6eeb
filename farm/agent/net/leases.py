"""The node's side of leases: it tells the cache what Bazel is really running."""

import json
import time
from typing import Optional, Set

from farm.agent.bazel.activity import Activity
from farm.agent.call import Call, Json
from farm.agent.net.grpc_client import Channel, dial, varint

REPORT = "/farm.v1.Leases/Report"
CAPABILITIES = "/build.bazel.remote.execution.v2.Capabilities/GetCapabilities"
TIMEOUT = 5.0
REPORT_ANYWAY = 1.0
MAX_FAILED = 100
"""Keeps a report within HTTP/2's first window."""


def probe(request: Json, call: Call) -> Json:
    """Whether this node can use a cache, and whether it grants leases."""
    endpoint = request["endpoint"]
    instance = endpoint["instance"].encode()
    channel = Channel(endpoint, 3 * TIMEOUT)
    try:
        if endpoint["url"].startswith("http"):
            dial(endpoint, TIMEOUT).close()
            return {"reachable": True, "leases": False, "problem": ""}
        if channel.call(CAPABILITIES, b"\n" + varint(len(instance)) + instance) is None:
            problem = "it refused the call; check the token, the headers and the instance name"
            return {"reachable": False, "leases": False, "problem": problem}
        return {"reachable": True, "leases": channel.call(REPORT, b"") is not None, "problem": ""}
    except OSError as error:
        return {"reachable": False, "leases": False, "problem": str(error)}


class Reporter:
    def __init__(self, endpoint: Json, session: str, slots: int) -> None:
        self.backlog = 0
        self.totals = {"stored": 0, "starved": 0}
        self._channel = Channel(endpoint, TIMEOUT)
        self._identity = {"session": session, "slots": slots}
        self._failed: Set[str] = set()
        self._last_reply: Json = {}
        self._last_activity: Optional[Activity] = None
        self._last_time = 0.0

    def report(self, activity: Activity, failed: Set[str], closing: bool = False) -> None:
        """A cache out of reach costs sharing and nothing else, so failures pass in silence."""
        self._failed |= failed
        settled = self._last_activity and activity.pids == self._last_activity.pids and activity.pids
        if settled and not closing and not failed and time.monotonic() - self._last_time < REPORT_ANYWAY:
            return
        self._last_activity, self._last_time = activity, time.monotonic()
        report = {
            **self._identity,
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
        reply = json.loads(answer.decode())
        self._failed.clear()
        self.backlog = reply["backlog"]
        for name in self.totals:  # A restarted cache counts from zero again.
            self.totals[name] += max(0, reply[name] - self._last_reply.get(name, 0))
        self._last_reply = reply
