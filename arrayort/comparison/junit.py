"""A comparison as JUnit's XML, which CI servers show."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from arrayort.reports.text import printable


class Case(NamedTuple):
    name: str
    tag: str  # "failure", "error" or "skipped"; empty if it passed.
    message: str


def junit(model: str, cases: Sequence[Case], report: str, command: str = "compare") -> str:
    """XML cannot hold control characters, so they are escapes."""
    model = printable(model)
    suite = ElementTree.Element("testsuite", name=f"arrayort {command} {model}", tests=str(len(cases)))
    for name, tag, message in cases:
        case = ElementTree.SubElement(suite, "testcase", classname=model, name=printable(name))
        if tag:
            ElementTree.SubElement(case, tag, message=printable(message)).text = report
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
