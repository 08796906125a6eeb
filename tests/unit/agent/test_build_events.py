import json

from farm.agent.bazel.build_events import BazelCalls


def test_events_that_bazel_writes_anew_when_it_repeats_a_build_are_read_from_their_start(tmp_path):
    def attempt(name, *events):
        events = [{"id": {"started": {}}, "started": {"uuid": name}}, *events]
        lines = (json.dumps(event, separators=(",", ":")) + "\n" for event in events)
        (tmp_path / "events-1.json").write_text("".join(lines))
        call.read_failures()
        return call.summary.exit_status, call.outputs

    def finished(code):
        return {"id": {"buildFinished": {}}, "finished": {"exitCode": {"code": code}}}

    (tmp_path / "call-1.json").write_text('{"base": "", "key": {}}')
    (call,) = BazelCalls(str(tmp_path)).all()
    built = {"id": {"namedSet": {}}, "namedSetOfFiles": {"files": [{"name": "a", "pathPrefix": ["out"]}]}}

    assert attempt("first", finished(39)) == (39, set())
    assert attempt("again", built, finished(0)) == (0, {"out/a"})
