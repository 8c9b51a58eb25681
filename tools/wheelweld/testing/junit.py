"""JUnit files with secrets masked: pytest's, a job's, a suite command's, and several as one."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from wheelweld.files import write_text
from wheelweld.secrets import mask
from wheelweld.testing.suites import SuiteRun

_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TAGS = {"failed": "failure", "skipped": "skipped", "excused": "skipped"}


def write_job_report(report: Path, job_id: str, facts: Mapping[str, str], error: str) -> None:
    """One test case for the job as a whole, so that a job with no other report still shows."""
    suite = ElementTree.Element("testsuite", name=job_id)
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in facts.items():
        ElementTree.SubElement(properties, "property", name=name, value=value)
    case = ElementTree.SubElement(suite, "testcase", classname="wheelweld", name=job_id)
    if error:
        ElementTree.SubElement(case, "failure", message=error.splitlines()[0]).text = error
    _write(report, suite)


def write_suite_report(report: Path, job_id: str, run: SuiteRun) -> None:
    _write(report, _suite_of(run, job_id))


def _suite_of(run: SuiteRun, name: str) -> ElementTree.Element:
    suite = ElementTree.Element("testsuite", name=name)
    for test, outcome in run.tests.items():
        case = ElementTree.SubElement(suite, "testcase", classname=run.name, name=test)
        if outcome in _TAGS:
            ElementTree.SubElement(case, _TAGS[outcome], message=outcome)
    return _count(suite)


class RunReport(NamedTuple):
    """What one of the runs of `wheelweld test` has left."""

    package: str
    label: str  # of its variant
    rootdir: Path  # from the top of the checkout
    file: Path
    run: SuiteRun | None = None


def join_reports(reports: Sequence[RunReport], target: Path, error: str = "") -> None:
    """A test suite for each run. A class's name starts with the variant, and then its path."""
    root = ElementTree.Element("testsuites", name="wheelweld test")
    for report in reports:
        try:
            suites = list(ElementTree.parse(report.file).getroot().iter("testsuite"))
        except (FileNotFoundError, ElementTree.ParseError):  # pytest died
            suites = [_suite_of(report.run, "")] if report.run else []
        for suite in suites:
            suite.set("name", f"{report.package} {report.label}")
            for case in suite.iter("testcase"):
                parts = (report.label, *report.rootdir.parts, case.get("classname"))
                case.set("classname", ".".join(filter(None, parts)))
                if file := case.get("file"):
                    case.set("file", (report.rootdir / file).as_posix())
        root.extend(suites)
    if error:
        root.append(suite := ElementTree.Element("testsuite", name="wheelweld"))
        case = ElementTree.SubElement(suite, "testcase", classname="wheelweld", name="test")
        ElementTree.SubElement(case, "error", message=error.splitlines()[0]).text = error
        _count(suite)
    target.parent.mkdir(parents=True, exist_ok=True)
    # In place, as pytest writes it: the user may have named a link or a device.
    target.write_text(_masked(root), encoding="utf-8", newline="")


def copy_report(source: Path, report: Path) -> None:
    """pytest's holds the tests' output, and the values in their tracebacks."""
    try:
        write_text(report, _masked(ElementTree.parse(source).getroot()))
    except ElementTree.ParseError:  # pytest died while writing it
        write_text(report, mask(source.read_text("utf-8", "replace")))


def _count(suite: ElementTree.Element) -> ElementTree.Element:
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for name, tag in counted.items():
        suite.set(name, str(len(list(suite.iter(tag)))))
    return suite


def _write(report: Path, suite: ElementTree.Element) -> None:
    root = ElementTree.Element("testsuites")
    root.append(_count(suite))
    write_text(report, _masked(root))


def _masked(root: ElementTree.Element) -> str:
    for element in root.iter():
        element.text = element.text and mask(element.text)
        element.attrib = {name: mask(value) for name, value in element.attrib.items()}
    return _NOT_XML.sub("?", ElementTree.tostring(root, encoding="unicode"))
