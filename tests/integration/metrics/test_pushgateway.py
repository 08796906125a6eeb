import contextlib

from prometheus_client.parser import text_string_to_metric_families

from farm.config.fleet import MetricsSpec
from farm.history.journal import Journal
from farm.history.records import Status
from farm.metrics.export import export_metrics
from tests.parts.history import cell, run
from tests.parts.loopback import free_port
from tests.parts.prometheus import get, pushgateway


def finish(home, url, finished):
    """The warnings."""
    with contextlib.closing(Journal(home)) as journal:
        journal.save_run(finished)
        return export_metrics(MetricsSpec(pushgateway=url), journal, finished)


def executed(url, matrix="kernels"):
    families = text_string_to_metric_families(get(f"{url}/metrics").decode())
    samples = (s for family in families for s in family.samples if s.name == "farm_cell_actions_total")
    return sum(s.value for s in samples if (s.labels["matrix"], s.labels["result"]) == (matrix, "executed"))


def test_counters_grow_across_controllers_resumes_and_outages(tmp_path):
    port, first, second = free_port(), tmp_path / "first", tmp_path / "second"
    with pushgateway(tmp_path, port) as url:
        assert finish(first, url, run(cell(executed=10), id="1")) == []
        assert executed(url) == 10

        stopped = run(cell(executed=3), cell("dbg", status=Status.CANCELLED), status=Status.CANCELLED)
        assert finish(second, url, stopped) == []
        assert executed(url) == 13
        assert finish(second, url, run(cell(executed=3), cell("dbg", executed=4))) == []
        assert executed(url) == 17

        assert finish(first, url, run(cell(executed=1), id="2")) == []
        assert executed(url) == 18

    assert len(finish(second, url, run(cell(executed=100), id="during the outage"))) == 1
    with pushgateway(tmp_path, port):
        assert finish(second, url, run(cell(executed=1000), id="after it")) == []
        assert executed(url) == 1117


def test_each_matrix_is_a_group_whatever_its_name_and_axes(tmp_path):
    names = ["kernels", "tf/addons 2+é", 'a"b\\c']
    with pushgateway(tmp_path, free_port()) as url:
        for number in range(2):
            cells = [
                cell(f"c{n}", matrix=name, values={f"a-{n}": name, "job": "x"}, executed=5)
                for n, name in enumerate(names)
            ]
            assert finish(tmp_path / f"home{number}", url, run(*cells)) == []
        assert [executed(url, name) for name in names] == [10, 10, 10]
        assert b'farm_node_up{instance="",job="farm",node="node1"} 1' in get(f"{url}/metrics")
