import pytest

from farm.config.fleet import Endpoint, Fleet, NodeSpec, SlurmSpec
from farm.config.fleet_file import load_fleet
from farm.config.tools import ToolchainSpec, ToolSpec
from farm.errors import BadInput


def test_the_file_is_the_argument_then_the_variable_then_the_current_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_fleet(None) == Fleet()
    for name in ("farm", "variable", "argument"):
        (tmp_path / f"{name}.yaml").write_text(f"nodes: {name}")
    assert load_fleet(None).nodes[0].name == "farm"
    monkeypatch.setenv("FARM_CONFIG", "variable.yaml")
    assert load_fleet(None).nodes[0].name == "variable"
    assert load_fleet(tmp_path / "argument.yaml").nodes[0].name == "argument"


def test_a_variable_that_names_an_unknown_users_home_is_refused(monkeypatch):
    monkeypatch.setenv("FARM_CONFIG", "~no-such-user/farm.yaml")
    with pytest.raises(BadInput, match=r"~no-such-user/farm\.yaml: cannot read this file"):
        load_fleet(None)


def test_ranges_expand_and_only_a_local_root_is_relative_to_the_file(load, tmp_path):
    fleet = load("""
        nodes:
          node[09-10]: {jobs: 32, labels: "a100, big"}
          far: {host: gpu4.example.com, root: scratch, port: 2222}
          here: {local: yes, root: ./my node}
          bare:
    """)
    assert fleet.nodes == (
        NodeSpec(name="node09", jobs=32, labels=frozenset({"a100", "big"})),
        NodeSpec(name="node10", jobs=32, labels=frozenset({"a100", "big"})),
        NodeSpec(name="far", host="gpu4.example.com", root="scratch", port=2222),
        NodeSpec(name="here", local=True, root=str(tmp_path / "my node")),
        NodeSpec(name="bare"),
    )


def test_nodes_may_be_a_list(load):
    assert [node.name for node in load("nodes:\n- a\n- b[1-2]\n- c: {jobs: 2}").nodes] == [
        "a",
        "b1",
        "b2",
        "c",
    ]


def test_a_range_of_hosts_pairs_off_with_a_range_of_names(load):
    nodes = load("nodes:\n  n[1-2]: {host: '10.0.0.[9-10]'}").nodes
    assert [(node.name, node.host) for node in nodes] == [("n1", "10.0.0.9"), ("n2", "10.0.0.10")]


def test_without_nodes_the_fleet_is_this_machine_unless_it_has_slurm(load):
    assert load("").nodes == load("cache: {max_size: 1GiB}").nodes == Fleet().nodes
    fleet = load("slurm: {count: 2, memory: 1GiB, time_limit: 1h, gpus: 1}")
    assert (fleet.nodes, fleet.slurm) == ((), SlurmSpec(count=2, memory=2**30, time_limit=3600, gpus="1"))
    assert load("slurm: {}").slurm == SlurmSpec()


def test_secrets_come_from_variables_and_files_and_stay_out_of_reprs(load, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "hunter1")
    (tmp_path / "token").write_text("hunter2\r\n")
    fleet = load("""
        cache: {url: "grpcs://cache:9092", instance: main, token_file: token}
        remote_execution: {url: "grpc://rbe", headers: {X-Key: {env: KEY}}, jobs: 9, properties: {os: 1.10}}
    """)
    assert fleet.cache.endpoint == Endpoint(
        url="grpcs://cache:9092", instance="main", headers={"authorization": "Bearer hunter2"}
    )
    assert fleet.remote_execution.endpoint.headers == {"x-key": "hunter1"}
    assert fleet.remote_execution.properties == {"os": "1.10"}
    assert "hunter" not in repr(fleet)


def test_toolchain_is_one_set_of_tools_or_several(load):
    fleet = load("toolchain:\n- {cuda: 12.10, python: 3.10}\n- {cuda: system, packages: wheel}")
    assert fleet.toolchains == (
        ToolchainSpec(cuda=ToolSpec(version="12.10"), python=ToolSpec(version="3.10")),
        ToolchainSpec(cuda=ToolSpec(source="system"), packages=("wheel",)),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node: {a: {}}", "Did you mean `nodes`?"),
        ("matrix: {mode: opt}", "belongs in a matrix file"),
        ("nodes: {a: {job: 2}}", "Did you mean `jobs`?"),
        ("nodes: {a: {jobs:2}}", "with a colon and a space"),
        ("nodes: {a: {jobs: 0}}", "not a whole number"),
        ("nodes: {a: {port: 70000}}", "from 1 to 65535"),
        ("nodes: {a: {host: -oProxyCommand=x}}", "expected a host name"),
        ("nodes: {../a: {}}", "cannot be a node's name"),
        ("nodes: {'n[1-3]': {}, n2: {}}", "node `n2` is also on line 1"),
        ("nodes: {'n[3-1]': {}}", "not a range"),
        ("nodes: {'n[1-999999999]': {}}", "limit of 4,096"),
        ("nodes: {'n[1-99]x[1-99]': {}}", "limit of 4,096"),
        ("nodes: {a: {local: true, host: b}}", "has SSH settings"),
        ("nodes: {'n[1-2]': {local: true, root: r}}", "same root"),
        ("nodes: {}", "no nodes"),
        ("cache: {s3: bucket}", "s3://BUCKET/PREFIX"),
        ("cache: {max_size: lots}", "not a size"),
        ("cache: {url: 'grpc://c', s3: 's3://b'}", "keep one"),
        ("cache: {instance: a}", "needs `url`"),
        ("cache: {url: 'grpcs://c', client_key: farm.yaml}", "go together"),
        ("slurm: {memory: 64000}", "needs a unit"),
    ],
)
def test_a_fault_is_named_with_its_line(load, text, message):
    with pytest.raises(BadInput) as error:
        load(text)
    assert message in f"{error.value} {error.value.remedy}"
    assert error.value.place.endswith("farm.yaml:1")


@pytest.mark.parametrize(
    "keys",
    [
        "url: 'grpcs://me:hunter2@cache'",
        "url: 'grpc://c', token_env: hunter2",
        "url: 'grpc://c', token_file: hunter2",
        "url: 'grpc://c', token: hunter2",
        "url: 'grpc://c', token:hunter2",
        "url: 'grpc://c', headers: hunter2",
        "url: 'grpc://c', headers: {x-key:hunter2}",
        "url: 'grpc://c', headers: {x-key: hunter2é}",
        "url: 'grpc://c', headers: {x-key: *hunter2}",
        "url: 'grpc://c', headers: {x-key: 'hunter2}",
    ],
)
def test_errors_never_repeat_a_secret(load, keys):
    with pytest.raises(BadInput) as error:
        load(f"cache: {{{keys}}}")
    assert "hunter2" not in f"{error.value} {error.value.remedy}"


def test_pools_are_named_or_stand_alone_and_replace_this_machine(load):
    fleet = load("on_demand: {start: ./up, stop: ./down, max: 2, idle: 0s, labels: a100, user: build}")
    (pool,) = fleet.on_demand
    assert (fleet.nodes, pool.name, pool.idle, pool.folder) == ((), "cloud", 0, str(fleet.file.parent))
    assert (pool.node.labels, pool.node.user) == ({"a100"}, "build")
    two = load("on_demand:\n  cpu: &pool {start: a, stop: b, max: 9}\n  gpu: *pool")
    assert [pool.name for pool in two.on_demand] == ["cpu", "gpu"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{start: a, max: 1}", "needs `stop`"),
        ("{gpu: {start: a, stop: b}}", "needs `max`"),
        ("{start: a, stop: b, max: 5000}", "from 1 to 4096"),
        ("{My_Pool: {start: a, stop: b, max: 1}}", "lower-case letters"),
        ("{start: a, stop: b, max: 1, host: x}", "unknown key `host`"),
    ],
)
def test_a_pool_that_could_not_be_bounded_stopped_or_named_is_refused(load, text, cause):
    with pytest.raises(BadInput, match=cause):
        load(f"on_demand: {text}")
