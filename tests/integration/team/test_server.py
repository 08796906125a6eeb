"""Whom `farm serve` admits, and what it hands out."""

import base64
import contextlib
import hashlib
import json
import ssl

from farm.history.journal import Journal
from farm.history.records import Artifact
from tests.parts.history import cell, run
from tests.parts.site import Site
from tests.parts.tls import certificate


def test_only_a_runs_own_files_are_served_and_nothing_is_written(project):
    page = "<script>alert(1)</script>"
    project.write("out/artifacts/opt/a b#.html", page)
    project.write("out/artifacts/opt/unlisted", "private")
    artifact = Artifact(
        path="artifacts/opt/a b#.html", sha256=hashlib.sha256(page.encode()).hexdigest(), size=len(page)
    )
    with contextlib.closing(Journal(project.home)) as journal:
        journal.save_run(run(cell(artifacts=(artifact,)), out=str(project.out)))
    project.write("home/runs/run-1/cells/opt/build.log", "\x1b[31mred\x1b[0m hunter2hunter2\n")
    project.write("home/runs/run-1/cells/opt/actions-1", "private")
    project.env["SOME_TOKEN"] = "hunter2hunter2"
    site, opt = Site(project), "/runs/run-1/cells/opt"
    link = f"{opt}/files/artifacts/opt/a%20b%23.html"

    assert f'href="{link}"' in site.text("/runs/run-1")
    _, body, headers = site.get(link)
    assert (body, headers["Content-Type"]) == (page, "application/octet-stream")
    assert site.text(f"{opt}/log.txt") == json.loads(site.text(f"{opt}/log.json"))["text"] == "red ***\n"
    assert 'farm_matrix_runs_total{matrix="kernels",status="passed"} 1.0' in site.text("/metrics")

    absent = [f"{opt}/files/{it}" for it in ("artifacts/opt/unlisted", "..%2Ffarm.log", "actions-1")]
    absent += ["/runs/run-1/cells/%2E%2E/log.txt", "/runs/other", "/runs/%00", "/static/..%2Fpages.py", "/x"]
    absent += ["/runs/%00/cells/opt/log.json"]
    assert {path: site.get(path)[0] for path in absent} == dict.fromkeys(absent, 404)
    wrong = ["/?status=odd", "/?commit=abc", "/?before=nan", f"{opt}/log.json?offset=-1"]
    assert {path: site.get(path)[0] for path in wrong} == dict.fromkeys(wrong, 400)
    assert site.get("/", method="POST")[0] == 405
    assert site.get("/", {"Host": "pages.example"})[0] == 403

    project.write("out/artifacts/opt/a b#.html", "a later run's")
    assert site.get(link)[0] == 404
    site.process.terminate()
    assert (site.process.wait(), site.log.read_text().count("\n")) == (0, 1)


def test_with_tls_and_tokens_every_address_wants_a_token(project):
    cert, key = certificate(project.folder, "server")
    site = Site(
        project, "--tls-cert", cert, "--tls-key", key, "--token-file", project.write("tokens", "s3cret\n")
    )
    tls = ssl.create_default_context(cafile=cert)

    def status(path, authorization):
        return site.get(path, {"Authorization": authorization}, tls=tls)[0]

    for path in ("/", "/metrics", "/static/site.css"):
        assert status(path, "Bearer s3cret") == 200
        assert status(path, f"Basic {base64.b64encode(b'anyone:s3cret').decode()}") == 200
        assert [status(path, wrong) for wrong in ("", "Bearer other", "Basic é")] == [401] * 3
    assert site.get("/", tls=tls)[2]["WWW-Authenticate"].startswith("Basic")


def test_beyond_loopback_it_refuses_to_start_without_tls_and_a_token(project):
    refusal = project.farm("serve", "--listen", "0.0.0.0:0", status=2).stderr

    assert "the server needs TLS" in refusal
    assert "--token-file" in refusal
