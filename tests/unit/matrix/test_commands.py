import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from farm.cli import plan as plan_command
from farm.cli import recipe as recipe_command

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(module, *arguments):
    return CliRunner().invoke(module.command, list(map(str, arguments)), catch_exceptions=False)


def test_json_is_alone_on_stdout_and_its_values_are_text(write):
    result = run(plan_command, write("matrix.yaml", "matrix: {python: 3.10, a: [1, 2]}"), "--json")
    assert [(cell["id"], cell["values"]) for cell in json.loads(result.stdout)["cells"]] == [
        ("py3.10-a_1", {"python": "3.10", "a": "1"}),
        ("py3.10-a_2", {"python": "3.10", "a": "2"}),
    ]
    assert "warning:" in result.stderr


@pytest.mark.parametrize("option", ["--json", "--steps"])
def test_a_plan_shows_no_password(write, option):
    text = (
        "source: https://me:hunter2@example.com/a\ntoolchain: {cuda: 'https://example.com/a.run?key=hunter2'}"
    )
    output = run(plan_command, write("matrix.yaml", text), option).output
    assert "example.com/a.run" in output
    assert "hunter2" not in output


@pytest.mark.parametrize(
    ("example", "steps"),
    [
        (
            "tensorflow-debug",
            ["pip install wheel", "-c opt --copt=-g --strip=never", "-c dbg --copt=-DDEBUG_BUILD"],
        ),
        (
            "tensorflow-tensorrt",
            ["tensorrt 7.1", "--no-deps keras_applications", "in WORKSPACE", "TF_NEED_TENSORRT=1"],
        ),
        ("tensorflow-and-addons", ["./configure", "after      tensorflow-", "CUDA_TOOLKIT_PATH="]),
        (
            "addons-custom-cuda",
            ["bazel 0.24.1", "echo y | bash configure.sh", "--action_env=TF_CUDA_VERSION=9.0"],
        ),
        (
            "tensorflow-resumable",
            ["bazel 3.7.2", "TF_CUDA_COMPUTE_CAPABILITIES=6.1", "s3://my-bucket/wheels"],
        ),
    ],
)
def test_the_plan_of_an_example_shows_its_steps_in_order(example, steps):
    output = run(plan_command, EXAMPLES / example / "matrix.yaml").stdout
    places = [output.index(step) for step in steps]
    assert places == sorted(places)


def test_addons_is_built_against_the_wheel_that_it_needs_and_not_pypis():
    result = run(plan_command, EXAMPLES / "tensorflow-and-addons/matrix.yaml", "--json")
    tensorflow, addons = json.loads(result.stdout)["cells"]
    assert addons["after"] == [tensorflow["id"]]
    assert not any("tensorflow" in package for package in addons["packages"])


def test_a_printed_recipe_works_as_a_file(plan, write):
    assert "rules_cuda" in run(recipe_command).stdout
    write("mine.yaml", run(recipe_command, "rules_cuda").stdout)
    assert plan("recipe: mine.yaml").cells[0].needs == plan("recipe: rules_cuda").cells[0].needs


@pytest.mark.parametrize("option", ["--json", "--steps"])
def test_a_plan_shows_no_secret_variable_or_input(write, option):
    text = """
        inputs: {deploy_key: none}
        env: {API_TOKEN: xyz, INDEX: "https://ci:hunter2@h/s"}
        flags: ["--repo_env=NPM_TOKEN=hunter2FLAG", "--define=a=${{ inputs.deploy_key }}"]
        packages: ["a @ https://ci:hunter2@h/a.whl"]
        package: curl https://ci:hunter2@h/x
    """
    shown = run(plan_command, write("matrix.yaml", text), option, "--set", "deploy_key=hunter2SET").output
    assert "API_TOKEN" in shown
    assert "hunter2" not in shown
    assert "xyz" not in shown
