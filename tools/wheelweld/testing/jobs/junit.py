"""JUnit files with secrets masked: pytest's, the job's as a whole, and a suite command's."""

import re
from collections.abc import Mapping
from pathlib import Path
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
    suite = ElementTree.Element("testsuite", name=job_id)
    for test, outcome in run.tests.items():
        case = ElementTree.SubElement(suite, "testcase", classname=run.name, name=test)
        if outcome in _TAGS:
            ElementTree.SubElement(case, _TAGS[outcome], message=outcome)
    _write(report, suite)


def copy_report(source: Path, report: Path) -> None:
    """pytest's holds the tests' output, and the values in their tracebacks."""
    try:
        _write_masked(report, ElementTree.parse(source).getroot())
    except ElementTree.ParseError:  # pytest died while writing it
        write_text(report, mask(source.read_text("utf-8", "replace")))


def _write(report: Path, suite: ElementTree.Element) -> None:
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for name, tag in counted.items():
        suite.set(name, str(len(list(suite.iter(tag)))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    _write_masked(report, root)


def _write_masked(report: Path, root: ElementTree.Element) -> None:
    for element in root.iter():
        element.text = element.text and mask(element.text)
        element.attrib = {name: mask(value) for name, value in element.attrib.items()}
    write_text(report, _NOT_XML.sub("?", ElementTree.tostring(root, encoding="unicode")))
