"""Keeps `make test` short, by leaving some of a test's cases to `make soak`."""

import pytest


def in_soak(*values):
    """One case of a parametrised test."""
    return pytest.param(*values, marks=pytest.mark.soak)
