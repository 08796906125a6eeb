def test_a_urls_login_reaches_no_log_or_report_whoever_printed_it(project):
    project.local_fleet(1)
    project.write("source/WORKSPACE", "")
    project.write("source/pip.conf", "index = https://ci:hunter2/FILE@pkgs.invalid/simple\n")
    step = 'URL=https://ci:hunter2STEP@host/x; echo $URL; echo "error: ${URL#*ci:}"; cat pip.conf; exit 1'
    bazel = {"version": "7.7.1", "from": "conda"}
    project.write("matrix.yaml", {"source": "source", "toolchain": {"bazel": bazel}, "package": step})

    said = [project.farm("build-matrix", "matrix.yaml", "--out", project.out, status=1), project.farm("logs")]
    said += [project.farm("report", "--format", it) for it in ("html", "markdown", "junit")]

    assert "index = https://...@pkgs.invalid/simple" in said[1].stdout
    assert not [it.args for it in said if "hunter2" in it.stdout + it.stderr]
    kept = [*project.out.rglob("*"), *project.root("node1").glob("jobs/*/*")]
    assert not [path for path in kept if path.is_file() and b"hunter2" in path.read_bytes()]
