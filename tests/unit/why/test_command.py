import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from farm.cli.why import command
from farm.errors import BadInput
from farm.history.journal import Journal
from tests.parts import history


@pytest.fixture(autouse=True)
def runs(farm_home):
    with closing(Journal(farm_home)) as journal:
        journal.save_run(history.run(history.cell("opt"), history.cell("dbg"), id="old"))
        journal.save_run(history.run(history.cell("opt"), id="new", started=history.START + 99))


@pytest.mark.parametrize(
    ("arguments", "other"),
    [
        ("opt", ("old", "opt")),
        ("opt --run old", ("old", "dbg")),
        ("opt --run old --against new", ("new", "opt")),
        ("opt dbg --against old", ("old", "dbg")),
    ],
)
def test_the_other_side_is_the_one_named_or_the_nearest(arguments, other):
    answer = json.loads(CliRunner().invoke(command, [*arguments.split(), "--json"]).stdout)
    assert (answer["b"]["run"], answer["b"]["cell"]) == other


@pytest.mark.parametrize(
    ("arguments", "words"),
    [("otp", "Did you mean `opt`"), ("opt opt", "another cell"), ("opt --run x", "farm runs")],
)
def test_a_wrong_name_is_bad_input_with_a_remedy(arguments, words):
    error = CliRunner().invoke(command, arguments.split()).exception
    assert isinstance(error, BadInput)
    assert words in error.remedy
