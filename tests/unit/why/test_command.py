import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from farm.cli.why import command
from farm.errors import BadInput
from farm.history.journal import Journal
from farm.history.origin import Origin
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


@pytest.mark.parametrize(("inputs", "other"), [("same", ("third", "dbg")), ("edited", ("new", "opt"))])
def test_after_an_edit_the_other_side_is_the_cells_previous_build(farm_home, inputs, other):
    with closing(Journal(farm_home)) as journal:
        third = history.run(history.cell("opt"), history.cell("dbg"), id="third", started=history.START + 200)
        journal.save_run(third)
        journal.save_origin(journal.run("new"), Origin(inputs="same"))
        journal.save_origin(third, Origin(inputs=inputs))
    answer = json.loads(CliRunner().invoke(command, ["opt", "--json"]).stdout)
    assert (answer["b"]["run"], answer["b"]["cell"]) == other


@pytest.mark.parametrize(
    ("arguments", "words"),
    [("otp", "Did you mean `opt`"), ("opt opt", "another cell"), ("opt --run x", "farm runs")],
)
def test_a_wrong_name_is_bad_input_with_a_remedy(arguments, words):
    error = CliRunner().invoke(command, arguments.split()).exception
    assert isinstance(error, BadInput)
    assert words in error.remedy
