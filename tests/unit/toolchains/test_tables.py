import pytest

from farm.agent.protocol.host import Gpu
from farm.toolchains.compatibility import (
    newest_gcc,
    oldest_driver,
    parse_caps,
    supports_cap,
    versions_for_cap,
)
from farm.toolchains.trial import obstacle


@pytest.mark.parametrize("text", ["8.0,9.0a", "sm_80 sm_90a", "80;90a", " compute_80, SM_90A, 8.0,"])
def test_caps_have_one_spelling(text):
    assert parse_caps(text) == ("8.0", "9.0a")


def test_the_last_digit_of_an_undotted_cap_is_its_minor_version():
    assert parse_caps("sm_100 120f") == ("10.0", "12.0f")


@pytest.mark.parametrize("text", ["", ",", "8", "8.10", "8,0", "8.0b", "ampere", "0.5", "\u0668.\u0660"])
def test_what_is_no_cap_is_refused(text):
    with pytest.raises(ValueError, match="not a compute cap"):
        parse_caps(text)


@pytest.mark.parametrize(
    ("cap", "can", "cannot"),
    [("3.5", "11.8.0", "12.0"), ("7.0", "12", "13"), ("8.6", "11.1", "11.0.3"), ("10.1", "12.9.1", "13.0")],
)
def test_a_cap_is_built_by_a_range_of_cudas(cap, can, cannot):
    assert supports_cap(can, cap)
    assert not supports_cap(cannot, cap)


def test_ranges_read_well():
    assert [versions_for_cap(cap) for cap in ("9.0", "10.1", "4.2")] == [
        "11.8 and later",
        "12.8 to 12.9",
        None,
    ]


def test_a_short_version_stands_for_its_newest_update():
    versions = ("11.4.0", "11.4", "12.6.3", "12", "8.0", "99")
    assert [newest_gcc(version) for version in versions] == [10, 11, 13, 14, None, None]
    assert oldest_driver("11.8") == "450.80.02"


def test_the_trial_is_not_run_where_it_is_known_to_fail():
    def gpu(cap, driver):
        return [Gpu(name="GPU", compute_cap=cap, memory=0, driver=driver)]

    assert obstacle("12.6", gpu("9.0", "560.35.05")) is None
    assert "older than 525" in obstacle("12.6", gpu("8.0", "470.82.01"))
    assert "cannot build" in obstacle("12.6", gpu("12.0", "580.65.06"))
