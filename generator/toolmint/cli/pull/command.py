"""Pull each server, compare it with its snapshot, and write or report."""

import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from toolmint._diff.changes import Change
from toolmint._documents.files import display, replace_file
from toolmint._problems import Problem, Report
from toolmint._project.config import load_project
from toolmint._project.options import Project, ServerOptions
from toolmint._project.servers import resolved, serves_description
from toolmint.codegen._comparing.packages import compare_versions
from toolmint.codegen._comparing.versions import of_documents

from ..diff import by_heading, tally
from ..findings import format_option, print_findings
from ..terminal import EXIT_FINDINGS, PATH, counted, exit_on_errors, print_problems
from .choosing import chosen, server_options
from .descriptions import pull_description
from .mcp_tools import pull_tools
from .pulled import Pulled


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1)
@click.option("--out", type=PATH, help="The snapshot file.")
@click.option("--server", metavar="NAME", help="One server of --config, or of pyproject.toml.")
@server_options
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if a server has changed.")
@format_option
def pull(
    timeout: float | None,
    elicitation: bool,
    oauth: bool,
    openapi: bool | None,
    check: bool,
    output_format: str,
    **address: Any,
) -> None:
    """Save an MCP server's tools, or an OpenAPI description, as a snapshot.

    Put the server's COMMAND after `--`. With no server given, every one under [tool.toolmint] in
    pyproject.toml is pulled.

    \b
    Examples:
      toolmint pull --out schemas/shop.json -- python server.py
      toolmint pull --check
    """
    report = Report()
    project = load_project(Path.cwd(), report)
    exit_on_errors(report, verbose=False)
    servers = [
        replace(
            each,
            timeout=timeout or each.timeout,
            elicitation=elicitation or each.elicitation,
            oauth=oauth or each.oauth,
            openapi=each.openapi if openapi is None else openapi,
        )
        for each in chosen(project, **address)
    ]
    fetched = [fetch(each, project, report, check=check) for each in servers]
    exit_on_errors(report, verbose=False)
    pulled = list(filter(None, fetched))
    stale = [each for each in pulled if each.new_text is not None]
    changes = {each.path: _changes(each, project) for each in stale}
    for each in pulled:
        if each.new_text is not None and not check:
            replace_file(each.path, each.new_text, report)
    exit_on_errors(report, verbose=False)
    print_problems(report.distinct(), verbose=False)
    groups = by_heading([change for found in changes.values() for change in found])
    if check and output_format != "text":  # In text, the summary says it.
        groups[""] = _drift(stale)
    summary = [_summary(each, changes.get(each.path, []), check) for each in pulled]
    print_findings(groups, output_format, summary)
    if check and stale:
        sys.exit(EXIT_FINDINGS)


def _changes(pulled: Pulled, project: Project) -> list[Change]:
    if pulled.saved is None:
        return []
    label = display(pulled.path)
    old, new = (
        of_documents([document], pulled.path, project.folder, Report(label))
        for document in (pulled.saved, pulled.live)
    )
    return compare_versions(old, new, project.accepted_changes)


def _drift(stale: Sequence[Pulled]) -> Sequence[Problem]:
    report = Report()
    for each in stale:
        message = "the snapshot does not match the server"
        report.at(display(each.path)).add("stale-snapshot", message, "Run `toolmint pull`.")
    return report.distinct()


def _summary(pulled: Pulled, changes: Sequence[Change], check: bool) -> str:
    state = "out of date" if check else "written"
    if pulled.new_text is None:
        state = "up to date"
    elif pulled.saved is not None:
        state += f" ({tally(changes) if changes else 'no change in meaning'})"
    elif check:
        state = "no snapshot to compare with"
    advice = "; run `toolmint pull`" if check and pulled.new_text is not None else ""
    return f"{display(pulled.path)}: {counted(pulled.tool_count, 'tool')}, {state}{advice}"


def fetch(
    options: ServerOptions, project: Project, report: Report, *, check: bool
) -> Pulled | None:
    report = report.at(display(options.snapshot))
    own = Report(report.file)
    options, variables = resolved(options, own)
    report.problems.extend(own.problems)
    if own.failed:
        return None
    with _quiet_and_tidy():
        if serves_description(options):
            return pull_description(options, variables, project.folder, report, check)
        return pull_tools(options, variables, report, check)


@contextmanager
def _quiet_and_tidy() -> Iterator[None]:
    """The SDK's log would quote the server unmasked, and a plain SIGTERM would orphan it."""
    with ExitStack() as restore:
        restore.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        with suppress(ValueError):  # Only the main thread may handle signals.
            before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
            restore.callback(signal.signal, signal.SIGTERM, before)
        yield
