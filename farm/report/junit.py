"""JUnit XML: a suite for each matrix, with a case for each cell, and one for each cell's own tests."""

from datetime import UTC, datetime
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from farm.history.records import Blame, CellRecord, Status, TargetResult
from farm.metrics.timing import cells_by_matrix
from farm.report.facts import RunFacts, failure_of
from farm.report.text import Publisher


def render(facts: RunFacts) -> str:
    run = facts.run
    started = datetime.fromtimestamp(run.started, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    root = Element("testsuites", name=f"farm {run.matrix}", time=f"{facts.seconds:.3f}")
    for matrix, cells in cells_by_matrix(run.cells).items():
        seconds = sum(cell.seconds for cell in cells)
        suite = SubElement(root, "testsuite", name=matrix, timestamp=started, time=f"{seconds:.3f}")
        SubElement(SubElement(suite, "properties"), "property", name="run", value=run.id)
        suite.extend([_case(cell, facts) for cell in cells])
        _add_counts(suite)
    for cell in (cell for cell in run.cells if cell.tests):
        name, seconds = f"{cell.matrix}.{cell.id}", sum(test.seconds for test in cell.tests)
        suite = SubElement(root, "testsuite", name=name, timestamp=started, time=f"{seconds:.3f}")
        suite.extend([_test_case(test, name, cell.allow_failure) for test in cell.tests])
        _add_counts(suite)
    _add_counts(root)

    publish = Publisher()
    for element in root.iter():
        element.text = element.text and publish(element.text)
        element.attrib = {name: publish(value) for name, value in element.attrib.items()}
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _case(cell: CellRecord, facts: RunFacts) -> Element:
    case = Element("testcase", classname=cell.matrix, name=cell.id, time=f"{cell.seconds:.3f}")
    if cell.status is Status.FAILED:
        failure = failure_of(cell)
        log = "\n".join(text for _, text in facts.excerpts.get(cell.id, ())) or failure.text
        if cell.allow_failure:
            # JUnit has no expected failure, and CI systems turn red on the other two.
            verdict = SubElement(case, "skipped", message=f"allowed to fail: {failure.cause}")
        else:
            tag = "error" if failure.blame is Blame.FLEET else "failure"
            verdict = SubElement(case, tag, message=failure.cause, type=failure.blame)
        verdict.text = "\n\n".join(filter(None, (failure.cause, failure.fix, log)))
    elif not cell.status.final:
        SubElement(case, "error", message=f"not finished: the run is {facts.status}", type="unfinished")
    elif cell.status is not Status.PASSED:
        message = f"{cell.status}: {cell.failure.cause}" if cell.failure else cell.status
        SubElement(case, "skipped", message=message)
    lines = [f"{axis}: {value}" for axis, value in cell.values.items()]
    if cell.node:
        lines.append(f"built on {cell.node}: {cell.executed} actions executed, {cell.cached} cached")
    lines += [f"{artifact.sha256}  {artifact.path}" for artifact in cell.artifacts]
    SubElement(case, "system-out").text = "\n".join([*lines, *cell.notes])
    return case


def _test_case(test: TargetResult, suite: str, may_fail: bool) -> Element:
    case = Element("testcase", classname=suite, name=test.label, time=f"{test.seconds:.3f}")
    if test.failed and not may_fail:
        SubElement(case, "failure", message=test.status, type="test").text = test.excerpt
    elif not test.passed:
        message = f"allowed to fail: {test.status}" if test.failed else test.status
        SubElement(case, "skipped", message=message).text = test.excerpt
    how = "from the cache" if test.cached else f"on {test.node}"
    SubElement(case, "system-out").text = f"{test.status} {how}\nlog: {test.log}"
    return case


def _add_counts(element: Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in tags.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
