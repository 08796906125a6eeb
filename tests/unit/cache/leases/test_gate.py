import asyncio
import json

import pytest

from farm.cache.leases.gate import LeaseGate
from farm.cache.refusals import Invalid
from farm.cache.rpc.actions import claimant_of


class Cache:
    def __init__(self, *sessions):
        self.gate = LeaseGate()
        self.results = {}
        for session in sessions:
            self.gate.report(json.dumps({"session": session, "slots": 1}).encode())

    async def look_up(self, key, **headers):
        async def fetch():
            return self.results.get(key)

        metadata = [(f"x-farm-{name}", value) for name, value in headers.items()]
        task = asyncio.create_task(self.gate.after_miss(key, claimant_of(metadata), fetch))
        await asyncio.sleep(0)
        return task


def in_a_loop(test):
    return lambda: asyncio.run(asyncio.wait_for(test(), 60))


@in_a_loop
async def test_a_waiter_gets_what_the_holder_stores():
    cache = Cache("one", "two")
    assert await (await cache.look_up(b"a", session="one")) is None
    waiter = await cache.look_up(b"a", session="two")
    assert not waiter.done()
    cache.results[b"a"] = b"result"
    cache.gate.stored(b"a")
    assert await waiter == b"result"
    assert cache.gate.shared == 1


@in_a_loop
async def test_a_result_stored_just_before_the_wait_is_not_missed():
    cache = Cache("one")
    await cache.look_up(b"takes the only slot", session="one")
    cache.results[b"a"] = b"result"
    assert await (await cache.look_up(b"a", session="one")) == b"result"


@in_a_loop
async def test_strangers_are_held_only_if_they_opt_in():
    cache = Cache("one")
    await cache.look_up(b"a", session="one")
    assert claimant_of([]) is None
    assert (await cache.look_up(b"a", session="unknown")).done()
    assert (await cache.look_up(b"a", session="guest", slots="many")).done()
    guest = await cache.look_up(b"a", session="guest", slots="4")
    assert not guest.done()
    cache.gate.release_all()
    assert await guest is None


@in_a_loop
async def test_a_cancelled_call_leaves_nothing_behind():
    cache = Cache("one", "two")
    await cache.look_up(b"a", session="one")
    waiter = await cache.look_up(b"a", session="two")
    waiter.cancel()
    await asyncio.gather(waiter, return_exceptions=True)
    cache.gate.report(b'{"session": "one", "slots": 1, "closing": true}')
    assert not cache.gate.held
    assert [session.leases for session in cache.gate.table.sessions.values()] == [{}]


@pytest.mark.parametrize(
    "report",
    [b"[]", b"{", b'{"slots": 1}', b'{"session": "a", "slots": 0}', b'{"session": "a", "slots": 1e999}'],
)
def test_a_malformed_report_is_refused(report):
    with pytest.raises(Invalid, match=r"report|slots|Expecting"):
        LeaseGate().report(report)
