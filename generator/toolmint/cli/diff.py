"""`toolmint diff`."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
from toolmint._diff.changes import Change
from toolmint._documents.files import display, read_documents
from toolmint._documents.recordings import Line, is_recording, lines_of
from toolmint._problems import Problem, Report
from toolmint._project.config import load_project
from toolmint._project.options import Project
from toolmint._text import listing
from toolmint.codegen._comparing.packages import compare_packages, compare_versions
from toolmint.codegen._comparing.versions import Version, of_documents, of_package

from .findings import format_option, print_findings
from .revisions import GitError, Revision, output_name
from .terminal import EXIT_FINDINGS, PATH, counted, exit_on_errors, print_problems

_HEADINGS = {
    "calls": "Breaks a model's calls",
    "python": "Breaks Python callers",
    "accepted": "Breaking, but accepted",
    "steering": "Steers the model",
    "safe": "Safe",
}


@click.command()
@click.argument("old", type=PATH, required=False)
@click.argument("new", type=PATH, required=False)
@click.option("--against", metavar="REV", help="Compare the project with this git revision.")
@format_option
def diff(old: Path | None, new: Path | None, against: str | None, output_format: str) -> None:
    """Find the changes that would break a model's calls or your code.

    It compares two tool lists, descriptions or recordings, or the project with a git revision. A
    breaking change gives exit status 1, unless accepted-changes under [tool.toolmint] lists it.

    \b
    Examples:
      toolmint diff --against origin/main
      toolmint diff old.json new.json
    """
    report = Report()
    project = load_project(Path.cwd(), report)
    if old and new and against is None:
        changes = _between_files(old, new, project, report)
    elif against is not None and not old:
        changes = _since(against, project, report)
    else:
        raise click.UsageError("Give either OLD and NEW, or --against REV.")
    print_problems(report.distinct(), verbose=False)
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


def _between_files(old: Path, new: Path, project: Project, report: Report) -> list[Change]:
    before, old_calls = _read(old, project, report.at(display(old)))
    after, new_calls = _read(new, project, report.at(display(new)))
    if (old_calls is None) != (new_calls is None) and not report.failed:
        remedy = "Compare two recordings, or two tool lists."
        report.add("bad-recording", "only one of the two files is a recording", remedy)
    exit_on_errors(report, verbose=False)
    if old_calls is not None and new_calls is not None:
        # A tool that one test did not call is still there.
        if alone := sorted(before.keys() ^ after.keys()):
            message = f"only one recording has a result of {listing(alone)}, which is not compared"
            report.at(display(new)).add("skipped", message, "")
        before, after = _typed_alike((before, after), old_calls, new_calls)
    changes = compare_versions(before, after, project.accepted_changes)
    return [replace(each, file=display(new)) for each in changes]


def _typed_alike(versions: Sequence[Version], old: list[Line], new: list[Line]) -> list[Version]:
    from toolmint._catalog.inference import inferred_alike  # Slow to import.

    results: list[Version] = [{}, {}]
    for name, types in inferred_alike(old, new).items():
        for result, version, inferred in zip(results, versions, types, strict=True):
            entries = [replace(entry, inferred=inferred) for entry in version[name].entries]
            result[name] = replace(version[name], entries=entries)
    return results


def _read(file: Path, project: Project, report: Report) -> tuple[Version, list[Line] | None]:
    """And the calls, if the file is a recording."""
    documents, before = read_documents(file, report), len(report.problems)
    version = of_documents(documents or [], file, project.folder, report)
    is_other_file = any(each.code == "passed-over" for each in report.problems[before:])
    if documents == [] or (is_other_file and not version):
        cause = "there are no tools in it" if documents else "the file is empty"
        report.add("no-tools", cause, "Name a file that holds a tool list.")
    return version, lines_of(documents, Report()) if documents and is_recording(documents) else None


def _since(revision: str, project: Project, report: Report) -> list[Change]:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            past = Revision(revision, project.folder, Path(scratch))
            before = past.packages(report)
        except GitError as error:
            report.add("unreadable", error.message, error.remedy)
        exit_on_errors(report, verbose=False)
        after = {
            output_name(output, project.folder): of_package(options, project, report)
            for output, options in project.packages.items()
        }
        exit_on_errors(report, verbose=False)
        if not before and not after:
            raise click.UsageError("--against needs packages under [tool.toolmint].")
        config = display(project.folder / "pyproject.toml")
        changes = compare_packages(before, after, config, project.accepted_changes)
        return past.in_working_tree(changes)
