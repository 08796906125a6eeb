import pytest

from farm.agent.host.gpus import FIELDS, parse_table, split_into_instances, visible
from farm.agent.protocol.host import Gpu
from farm.nodes.facts import can_run, clock_offset

# From an H100 with driver 580.
UUID = "GPU-16d144d6-80d9-2c24-4d62-6a97a7f49e10"
H100 = f"{UUID}, 81559, 580.178.04, 9.0, Disabled, NVIDIA H100 80GB HBM3\n"


def test_a_real_row_is_read():
    [card] = parse_table(H100, FIELDS)
    assert (card.gpu.name, card.gpu.compute_cap) == ("NVIDIA H100 80GB HBM3", "9.0")
    assert (card.gpu.memory, card.gpu.driver) == (85520809984, "580.178.04")


def test_warnings_missing_values_and_commas_in_names_do_no_harm():
    table = "WARNING: a, b, c, d, e, f\n\nGPU-1, [N/A], 580.95.05, [N/A], [N/A], Board, rev 2\n"
    [card] = parse_table(table, FIELDS)
    assert (card.gpu.name, card.gpu.memory, card.gpu.compute_cap) == ("Board, rev 2", 0, "")


def test_mig_instances_stand_in_for_their_card():
    modes = {"GPU-aa": "Enabled", "GPU-bb": "Enabled", "GPU-cc": "Disabled"}
    table = "".join(f"{uuid}, 40960, 535.54.03, 8.0, {mode}, A100\n" for uuid, mode in modes.items())
    listing = (
        "GPU 0: A100 (UUID: GPU-aa)\n"
        "GPU 1: A100 (UUID: GPU-bb)\n"
        "  MIG 3g.20gb     Device  0: (UUID: MIG-11)\n"
        "  MIG 1g.5gb+me   Device  1: (UUID: MIG-22)\n"
        "GPU 2: A100 (UUID: GPU-cc)\n"
    )
    devices = split_into_instances(parse_table(table, FIELDS), listing)
    assert [(device.gpu.name, device.gpu.memory >> 30) for device in devices] == [
        ("A100 MIG 3g.20gb", 20),
        ("A100 MIG 1g.5gb+me", 5),
        ("A100", 40),
    ]
    assert visible(devices, "MIG-22") == [devices[1]]


@pytest.mark.parametrize(
    ("selection", "count"),
    [
        *((seen, 1) for seen in (None, "0", " 0", "0,1", "0,x,0", UUID, UUID[:8], f"0,{UUID}")),
        *((hidden, 0) for hidden in ("", "1", "-1", "1,0", "0,0", "GPU-", "NoDevFiles")),
    ],
)
def test_visible_devices_are_counted_as_the_driver_counted_them_on_one_real_gpu(selection, count):
    assert len(visible(parse_table(H100, FIELDS), selection)) == count


@pytest.mark.parametrize(
    ("gpu", "runs", "refuses"),
    [
        ("9.0", ["9.0", "9.0a"], ["8.0", "8.9", "10.0", "10.0f"]),  # As a real H100 did.
        ("8.6", ["8.0", "8.6"], ["7.5", "8.7", "8.9", "9.0"]),
        ("8.9", ["8.0", "8.6"], ["8.7"]),
        ("10.3", ["10.0", "10.0f", "10.3f", "10.3a"], ["10.0a", "12.0f", "1.0"]),
        ("10.0", ["10.0a", "10.0f"], ["10.3f"]),
        ("", [], ["8.0", "native"]),
    ],
)
def test_machine_code_runs_on_later_minor_versions_unless_it_is_specific(gpu, runs, refuses):
    card = Gpu(name="", compute_cap=gpu, memory=0, driver="")
    assert not can_run(card, refuses)
    assert all(can_run(card, [*refuses, cap]) for cap in runs)


def test_a_slow_answer_is_not_taken_for_a_wrong_clock():
    assert [clock_offset(reading, 100, 130) for reading in (40, 101, 129, 135)] == [-60, 0, 0, 5]
