"""A JUnit file for the job as a whole, beside those that pytest writes."""

import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from wheelweld.files import write_text

_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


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
