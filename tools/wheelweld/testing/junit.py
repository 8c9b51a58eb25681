"""JUnit files: reading pytest's, and writing one for the steps that come before the tests."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from wheelweld.files import write_text

_OUTCOMES = {"failure": "failed", "error": "failed", "skipped": "skipped"}
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Case:
    outcome: str
    """passed, failed or skipped."""
    needs_gpu: bool
    selected: bool
    """False for a module that skipped itself on import, before any marker was looked at."""


def read_cases(report: Path) -> list[Case]:
    """A pytest that crashed leaves no file, and so no cases."""
    if not report.exists():
        return []
    return [
        Case(
            next((_OUTCOMES[child.tag] for child in case if child.tag in _OUTCOMES), "passed"),
            needs_gpu=case.find("properties/property[@name='marker'][@value='gpu']") is not None,
            selected=case.find("skipped[@message='collection skipped']") is None,
        )
        for case in ElementTree.parse(report).iter("testcase")
    ]


def write_job_report(report: Path, job_id: str, facts: Mapping[str, str], error: str) -> None:
    """One test case for the job as a whole, so that a job with no other report still shows."""
    root = ElementTree.Element("testsuites")
    counts = {"tests": "1", "failures": str(int(bool(error))), "errors": "0", "skipped": "0"}
    suite = ElementTree.SubElement(root, "testsuite", counts, name=job_id)
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in facts.items():
        ElementTree.SubElement(properties, "property", name=name, value=value)
    case = ElementTree.SubElement(suite, "testcase", classname="wheelweld", name=job_id)
    if error:
        ElementTree.SubElement(case, "failure", message=error.splitlines()[0]).text = error
    write_text(report, _NOT_XML.sub("?", ElementTree.tostring(root, encoding="unicode")))
