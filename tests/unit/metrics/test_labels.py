import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.metrics.measure import RESERVED, label_name

names = st.lists(st.sampled_from(["axis", "_", "-", "2d", "node", "é", "a", "1", "\n"]), max_size=5).map(
    "".join
)


@pytest.mark.parametrize(
    ("axis", "label"),
    [
        ("compute_cap", "compute_cap"),
        ("node", "axis_node"),
        ("job", "axis_job"),
        ("axis_node", "axis_axis__node"),
        ("cxx-abi", "axis_cxx_2d_abi"),
        ("__name__", "axis_____name____"),
    ],
)
def test_an_axis_keeps_its_name_unless_that_is_taken_or_illegal(axis, label):
    assert label_name(axis) == label


@given(st.sets(names, max_size=30))
def test_different_axes_get_different_legal_labels(axes):
    labels = {label_name(axis) for axis in axes}
    assert len(labels) == len(axes)
    assert all(re.fullmatch("[a-zA-Z][a-zA-Z0-9_]*", label) for label in labels)
    assert not labels & RESERVED
