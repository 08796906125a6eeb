import random

import pytest

from farm.agent.compiles.slots import Slots, Ticket


def filled(slots, *tickets):
    for ticket in tickets:
        slots.join(ticket)
    return slots


def test_the_longest_goes_first_and_those_not_known_keep_their_order():
    running, first, second, long = Ticket(), Ticket(), Ticket(), Ticket(seconds=9)
    slots = filled(Slots(1, 100), running, first, second, long)
    assert (slots.running, slots.queued) == ([running], [long, first, second])


def test_a_compile_larger_than_the_node_runs_by_itself():
    huge, small = Ticket(peak=500), Ticket(peak=1)
    slots = filled(Slots(4, 100), huge, small)
    assert slots.running == [huge]
    slots.leave(huge)
    assert slots.running == [small]


def test_small_compiles_pass_a_large_one_only_while_that_costs_it_nothing():
    running, large = Ticket(peak=50), Ticket(seconds=9, peak=80)
    small = [Ticket(peak=15) for _ in range(3)]
    slots = filled(Slots(8, 100), running, large, *small)
    assert slots.running == [running, small[0]]
    slots.leave(running)
    assert slots.running == [small[0], large]


@pytest.mark.parametrize("seed", range(50))
def test_slots_and_memory_are_never_exceeded_and_every_compile_gets_its_turn(seed):
    chance = random.Random(seed)
    count = chance.randint(1, 5)
    slots, ended = Slots(count, 100), []
    coming = [Ticket(chance.choice([0, 1, 30]), chance.choice([0, 10, 45, 90, 300])) for _ in range(40)]
    while len(ended) < 40:
        if coming and chance.random() < 0.6:
            slots.join(coming.pop())
        elif slots.running:
            ticket = chance.choice(slots.running)
            if not ticket.alone and chance.random() < 0.1:
                ticket.alone = True
                slots.join(ticket)
            else:
                slots.leave(ticket)
                ended.append(ticket)
        assert len(slots.running) <= count
        assert slots.running or not slots.queued
        if len(slots.running) > 1:
            assert sum(it.peak for it in slots.running) <= 100
            assert not any(it.alone for it in slots.running)
