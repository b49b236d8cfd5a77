"""`toolmint diff`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
from toolmint._catalog.problems import Problem, Report
from toolmint._catalog.reading.sources import display
from toolmint._checks.diff.changes import Change, compare
from toolmint._checks.diff.contracts import read_contracts
from toolmint._project.config import load_project

from .findings import format_option, print_findings
from .terminal import EXIT_FINDINGS, PATH, counted, exit_on_errors, print_problems

_HEADINGS = {
    "calls": "Breaks a model's calls",
    "python": "Breaks Python callers",
    "accepted": "Breaking, but accepted",
    "steering": "Steers the model",
    "safe": "Safe",
}


@click.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@format_option
def diff(old: Path, new: Path, output_format: str) -> None:
    """Compare two tool lists, and exit 1 on a breaking change.

    Changes that are listed in accepted-changes under [tool.toolmint] do not count.
    """
    report = Report()
    project = load_project(Path.cwd(), report)
    before, after = (read_contracts(file, project.folder, report) for file in (old, new))
    exit_on_errors(report, verbose=False)
    print_problems(report.distinct(), verbose=False)
    changes = compare(before, after, display(new), project.accepted_changes)
    print_findings(by_heading(changes), output_format, [tally(changes)])
    if any(change.severity == "error" for change in changes):
        sys.exit(EXIT_FINDINGS)


def by_heading(changes: Sequence[Change]) -> dict[str, Sequence[Problem]]:
    return {
        heading: [c for c in changes if ("accepted" if c.accepted else c.category) == category]
        for category, heading in _HEADINGS.items()
    }


def tally(changes: Sequence[Change]) -> str:
    breaking = sum(change.severity == "error" for change in changes)
    return f"{counted(len(changes), 'change')}, {breaking} breaking" if changes else "no changes"
