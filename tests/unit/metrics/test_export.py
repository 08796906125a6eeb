import socket
import stat

import pytest

from farm.config.fleet import MetricsSpec
from farm.metrics import export
from farm.metrics.export import Gateway, added_up, export_metrics
from farm.metrics.families import Family
from tests.parts.history import cell, run


@pytest.fixture
def finished(journal):
    journal.save_run(run(cell()))
    return journal.run()


@pytest.fixture
def own_port():
    """Bound and not listening, so it refuses connections."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


def test_the_textfile_is_readable_by_others_and_claims_nothing_about_the_present(journal, finished, tmp_path):
    path = tmp_path / "new" / "farm.prom"
    assert export_metrics(MetricsSpec(textfile=path), journal, finished) == []
    assert 'mode="opt",node="node1",status="passed"} 10.0' in path.read_text()
    assert "farm_unfinished_runs{" not in path.read_text()
    assert path.stat().st_mode & stat.S_IROTH
    assert list(path.parent.iterdir()) == [path]


def test_an_outage_is_a_warning_without_the_password_and_spares_the_other_export(
    journal, finished, own_port, tmp_path
):
    place = f"127.0.0.1:{own_port.getsockname()[1]}"
    spec = MetricsSpec(pushgateway=f"http://ci:hunter2@{place}", textfile=tmp_path / "farm.prom")
    (warning,) = export_metrics(spec, journal, finished)
    assert f"http://{place}" in warning
    assert "refused" in warning
    assert "hunter2" not in warning
    assert spec.textfile.exists()


def test_a_gateway_that_never_answers_is_given_up_on(journal, finished, own_port, monkeypatch):
    own_port.listen()
    monkeypatch.setattr(export, "PATIENCE", 0.1)
    spec = MetricsSpec(pushgateway=f"127.0.0.1:{own_port.getsockname()[1]}")
    (warning,) = export_metrics(spec, journal, finished)
    assert "not done after 0.1 s" in warning


def test_a_textfile_that_cannot_be_written_is_a_warning(journal, finished, tmp_path):
    (tmp_path / "file").touch()
    (warning,) = export_metrics(MetricsSpec(textfile=tmp_path / "file" / "farm.prom"), journal, finished)
    assert "farm.prom" in warning


@pytest.mark.parametrize(
    "typed", ["push:9091", "http://push:9091/", " http://push:9091/metrics", "a:b@c@push:9091"]
)
def test_a_gateways_address_is_read_as_people_type_it(typed):
    assert Gateway.parse(typed).url == "http://push:9091"


@pytest.mark.parametrize(
    ("total", "gateway", "pushed", "expected"),
    [
        pytest.param(2, 40, None, 42, id="a new machine adds to what others pushed"),
        pytest.param(5, 50, (2, 42), 53, id="only the news are added"),
        pytest.param(5, None, (2, 42), 45, id="a restarted gateway goes on where it was"),
    ],
)
def test_a_pushed_counter_never_goes_back(total, gateway, pushed, expected):
    retries = Family.CELL_RETRIES_TOTAL.labelled(cell="opt")
    shown = added_up(
        {retries: total}, {retries: gateway} if gateway else {}, {retries: pushed} if pushed else {}
    )
    assert shown == {retries: expected}
