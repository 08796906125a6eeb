import pytest

from farm.cache.leases.evidence import NodeReport
from farm.cache.leases.table import SILENCE, UNREPORTED_LEASE, HeldLookup, LeaseTable


class Fleet:
    """Nodes that report twice a second, and whose processes start as soon as a lookup is answered."""

    def __init__(self, **slots):
        self.table = LeaseTable()
        self.now = 0.0
        self.slots = slots
        self.running = {name: {} for name in slots}
        self.failed = {name: set() for name in slots}
        self.busy = set()
        self.done = set()
        self.names = {}
        self.advance(0.5)

    def ask(self, node, *actions, target="//:all"):
        for action in actions:
            lookup = HeldLookup(key=action.encode(), session=self.table.sessions[node], target=target)
            self.names[lookup] = node
            self.answer(self.table.ask(lookup, self.now))
        return lookup

    def answer(self, lookups):
        for lookup in lookups:
            if lookup.key.decode() not in self.done:
                self.running[self.names[lookup]].setdefault(lookup.key.decode(), self.now)

    def upload(self, node, action):
        self.end(node, action)
        self.done.add(action)
        self.answer(self.table.stored(action.encode(), self.now))

    def end(self, node, action, failed=None):
        del self.running[node][action]
        self.failed[node] |= {failed} if failed else set()

    def advance(self, seconds):
        for _ in range(int(seconds * 2)):
            self.now += 0.5
            for node, slots in self.slots.items():
                ages = [self.now - start for start in self.running[node].values()]
                report = NodeReport(
                    slots=slots, ages=ages, busy=node in self.busy, failed=frozenset(self.failed[node])
                )
                self.failed[node].clear()
                self.answer(self.table.report(node, report, self.now))
            self.answer(self.table.expire(self.now))

    def runs(self, node):
        return set(self.running[node])


def test_each_node_takes_as_many_actions_as_it_has_slots():
    fleet = Fleet(small=1, large=3)
    fleet.ask("small", *"abcde")
    fleet.ask("large", *"abcde")
    assert (fleet.runs("small"), fleet.runs("large")) == ({"a"}, {"b", "c", "d"})
    fleet.upload("small", "a")
    assert fleet.runs("small") == {"e"}


def test_the_action_that_most_nodes_want_goes_first():
    fleet = Fleet(one=1, two=1)
    fleet.ask("one", "first", "own", "shared")
    fleet.ask("two", "other", "shared")
    fleet.upload("one", "first")
    assert fleet.runs("one") == {"shared"}


def test_with_plenty_to_share_a_node_first_runs_what_only_it_can():
    fleet = Fleet(one=1, two=1)
    fleet.ask("one", "first", *"abcde", "own")
    fleet.ask("two", "other", *"abcde")
    fleet.upload("one", "first")
    assert fleet.runs("one") == {"own"}


def test_a_twenty_minute_compile_is_waited_for():
    fleet = Fleet(one=2, two=2)
    fleet.ask("one", "slow")
    fleet.ask("two", "slow")
    fleet.advance(1200)
    assert fleet.runs("two") == set()
    fleet.upload("one", "slow")
    assert not fleet.table.sessions["two"].waiting
    assert fleet.table.sessions["two"].starved == pytest.approx(1200, abs=1)


def test_a_failure_releases_every_waiter_but_not_those_of_another_target():
    fleet = Fleet(one=2, two=2, three=2)
    for node in fleet.slots:
        fleet.ask(node, "slow", target="//:slow")
        fleet.ask(node, "broken", target="//:broken")
    fleet.advance(5)
    fleet.end("one", "broken", failed="//:broken")
    fleet.advance(1.5)
    assert fleet.runs("two") == fleet.runs("three") == {"broken"}


def test_an_action_that_is_never_uploaded_frees_its_slot_and_its_waiters():
    fleet = Fleet(one=1, two=1)
    fleet.ask("one", "unshared")
    fleet.ask("two", "unshared")
    fleet.advance(5)
    fleet.end("one", "unshared")
    fleet.advance(0.5)
    fleet.ask("one", "next")
    assert fleet.runs("one") == {"next"}
    fleet.upload("one", "next")
    fleet.advance(3)
    assert fleet.runs("two") == {"unshared"}


def test_an_action_known_not_to_arrive_holds_nobody_the_next_time():
    fleet = Fleet(one=1, two=1, three=1)
    fleet.ask("one", "unshared")
    fleet.end("one", "unshared")
    fleet.advance(4)
    fleet.ask("two", "unshared")
    fleet.ask("three", "unshared")
    assert fleet.runs("two") == fleet.runs("three") == {"unshared"}


@pytest.mark.parametrize("dead", ["a", "b"])
def test_when_either_of_two_could_be_dead_both_are_offered_but_only_to_idle_slots(dead):
    fleet = Fleet(one=2, two=2)
    fleet.ask("one", "a", "b")
    fleet.ask("two", "x", "y", "a", "b", "z")
    fleet.advance(2)
    fleet.end("one", dead)
    fleet.advance(4)
    fleet.upload("two", "x")
    fleet.upload("two", "y")
    assert "z" in fleet.runs("two")
    fleet.upload("two", "z")
    assert fleet.runs("two") == {"a", "b"}


def test_a_slow_upload_keeps_its_lease():
    fleet = Fleet(one=1, two=1)
    fleet.ask("one", "link")
    fleet.ask("two", "link")
    fleet.advance(5)
    fleet.end("one", "link")
    fleet.busy.add("one")
    fleet.advance(45)
    assert fleet.runs("two") == set()


def test_a_vanished_node_hands_each_action_to_one_other():
    fleet = Fleet(one=1, two=1, three=1)
    for node in fleet.slots:
        fleet.ask(node, "a")
    del fleet.slots["one"]
    fleet.advance(SILENCE + 1)
    assert [fleet.runs("two"), fleet.runs("three")] == [{"a"}, set()]


def test_a_retried_lookup_does_not_wait_for_itself():
    fleet = Fleet(one=1)
    first = fleet.ask("one", "a")
    retry = HeldLookup(key=first.key, session=first.session)
    assert fleet.table.ask(retry, fleet.now) == [retry]
    assert fleet.table.granted == 1


def test_a_cancelled_lookup_is_granted_nothing():
    fleet = Fleet(one=1)
    fleet.table.withdraw(fleet.ask("one", "a", "cancelled"))
    fleet.upload("one", "a")
    assert fleet.runs("one") == set()


def test_the_leases_of_a_client_without_reports_end_by_the_clock():
    fleet = Fleet(one=1)
    guest = fleet.table.opt_in("guest", 1, fleet.now)
    assert fleet.table.ask(HeldLookup(key=b"a", session=guest), fleet.now)
    fleet.ask("one", "a")
    fleet.advance(UNREPORTED_LEASE - 1)
    assert fleet.runs("one") == set()
    fleet.advance(2)
    assert fleet.runs("one") == {"a"}
    assert "guest" not in fleet.table.sessions


def test_an_action_keeps_its_lease_for_as_long_as_its_outputs_are_arriving():
    fleet = Fleet(a=1, b=1)
    fleet.ask("a", "large")
    fleet.ask("b", "large")
    fleet.advance(1)
    fleet.end("a", "large")
    fleet.table.sessions["a"].uploads = 1
    fleet.advance(600)
    assert fleet.runs("b") == set()
    fleet.table.sessions["a"].uploads = 0
    fleet.advance(4)
    assert fleet.runs("b") == {"large"}


def test_a_node_that_asks_ahead_gets_only_compiles_that_no_other_wants_and_holds_nobody_up():
    table = LeaseTable()
    for name in ("one", "two"):
        table.report(name, NodeReport(slots=1), 0)

    def ask(name, key, is_compile=True):
        return table.ask(HeldLookup(key=key, session=table.sessions[name], is_compile=is_compile), 0)

    assert [len(ask("one", b"running")), len(ask("two", b"busy"))] == [1, 1]
    for key in (b"own", b"common", b"also own", b"one too many"):
        assert ask("one", key) == []
    assert ask("one", b"link", is_compile=False) == ask("two", b"common") == []
    granted = table.report("one", NodeReport(slots=1, ages=[0.1], ahead=2), 0.1)
    assert [it.key for it in granted] == [b"own", b"also own"]
    assert ask("two", b"own") == []
    assert table.backlog(table.sessions["two"]) == 2
