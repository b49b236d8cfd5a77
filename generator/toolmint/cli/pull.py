"""`toolmint pull`."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from toolmint._catalog import snapshots
from toolmint._catalog.problems import Problem, Report
from toolmint._catalog.reading.sources import display
from toolmint._checks.diff.changes import Change, compare
from toolmint._checks.diff.contracts import contracts_in
from toolmint._project.config import load_project
from toolmint._project.options import Project, ServerOptions
from toolmint._project.servers import resolved
from toolmint._schema.values import listing

from .diff import by_heading, tally
from .findings import format_option, print_findings
from .terminal import (
    EXIT_BAD_INPUT,
    EXIT_FINDINGS,
    PATH,
    counted,
    exit_on_errors,
    print_problems,
    say,
)

if TYPE_CHECKING:
    from toolmint.integrations.mcp._tool_list import ToolList

_HTTP_REMEDY = "Check the URL, the login (--token-env or --oauth) and the --timeout."
_STDIO_REMEDY = "Check the command and the --timeout. A server gets only the variables in --env."


@dataclass(frozen=True)
class _Pulled:
    path: Path
    saved: snapshots.Tools | None
    live: snapshots.Tools

    @property
    def is_stale(self) -> bool:
        return self.saved is None or not snapshots.is_same(self.saved, self.live)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1)
@click.option("--out", type=PATH, help="The snapshot file.")
@click.option("--url", help="A streamable HTTP server, in place of COMMAND.")
@click.option("--config", type=PATH, help="An mcpServers JSON file, in place of COMMAND.")
@click.option("--server", metavar="NAME", help="One server of --config, or of pyproject.toml.")
@click.option("--env", multiple=True, metavar="NAME[=VALUE]", help="A variable for COMMAND.")
@click.option("--token-env", metavar="NAME", help="The variable that holds a bearer token.")
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="May hold ${VARIABLE}.")
@click.option("--oauth", is_flag=True, help="Log in to an HTTP server in a browser.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help=f"For each server; {ServerOptions.timeout:g} by default.",
)
@click.option("--elicitation", is_flag=True, help="Also list tools that ask the user questions.")
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if a server has drifted.")
@format_option
def pull(
    timeout: float | None,
    elicitation: bool,
    oauth: bool,
    check: bool,
    output_format: str,
    **address: Any,
) -> None:
    """Save an MCP server's tools as a snapshot.

    Put the server's COMMAND after `--`. With no server given, every one under [tool.toolmint] in
    pyproject.toml is pulled.
    """
    try:
        import_module("toolmint.integrations.mcp")
    except ImportError:
        say("`toolmint pull` needs the MCP SDK. Install toolmint with its mcp extra.", err=True)
        sys.exit(EXIT_BAD_INPUT)
    report = Report()
    project = load_project(Path.cwd(), report)
    exit_on_errors(report, verbose=False)
    servers = [
        replace(
            each,
            timeout=timeout or each.timeout,
            elicitation=elicitation or each.elicitation,
            oauth=oauth or each.oauth,
        )
        for each in _chosen(project, **address)
    ]
    with _quiet_and_tidy():
        fetched = [_fetch(each, report.at(display(each.snapshot)), check) for each in servers]
    exit_on_errors(report, verbose=False)
    pulled = list(filter(None, fetched))
    stale = [each for each in pulled if each.is_stale]
    changes = {each.path: _changes(each, project) for each in stale}
    for each in () if check else stale:
        text = snapshots.snapshot_text(each.live, each.saved or ())
        snapshots.write_snapshot(each.path, text, report)
    exit_on_errors(report, verbose=False)
    print_problems(report.distinct(), verbose=False)
    groups = by_heading([change for found in changes.values() for change in found])
    if check and output_format != "text":  # In text, the summary says it.
        groups[""] = _drift(stale)
    summary = [_summary(each, changes.get(each.path, []), check) for each in pulled]
    print_findings(groups, output_format, summary)
    if check and stale:
        sys.exit(EXIT_FINDINGS)


def _chosen(
    project: Project,
    *,
    command: Sequence[str],
    out: Path | None,
    url: str | None,
    config: Path | None,
    server: str | None,
    env: Sequence[str],
    token_env: str | None,
    header: Sequence[str],
) -> list[ServerOptions]:
    ways = sum(map(bool, (command, url, config)))
    if ways > 1 or (server and (command or url)):
        raise click.UsageError("Give only one of COMMAND, --url, and --config or --server.")
    if (env and not command) or ((token_env or header) and not url):
        raise click.UsageError("--env goes with COMMAND; --token-env and --header go with --url.")
    if not ways:
        return _configured(project, server, out)
    if out is None:
        raise click.UsageError("Name the snapshot file with --out, before COMMAND.")
    if out.resolve() in (each.resolve() for each in (config, Path("pyproject.toml")) if each):
        raise click.UsageError("--out would overwrite the configuration.")
    if not all(":" in each for each in header):
        raise click.UsageError("Write a header as 'Name: value'.")
    if token_env and not os.environ.get(token_env):
        # Its value is not repeated: people pass the token itself by mistake.
        raise click.UsageError("--token-env must be the name of a variable that is set.")
    headers = {name.strip(): value for name, _, value in (each.partition(":") for each in header)}
    variables = (each.partition("=") for each in env)
    options = ServerOptions(
        name=server or "",
        snapshot=out,
        command=command[0] if command else "",
        args=command[1:],
        env={name: value if given else f"${{{name}}}" for name, given, value in variables},
        url=url or "",
        headers=headers | ({"Authorization": f"Bearer ${{{token_env}}}"} if token_env else {}),
        config=config,
        is_literal=bool(command),
    )
    return [options]


def _configured(project: Project, name: str | None, out: Path | None) -> list[ServerOptions]:
    if not project.servers or (out and not name):
        raise click.UsageError(
            "Give --out with COMMAND, --url or --config, or list servers under [tool.toolmint]."
        )
    if name is None:
        return list(project.servers.values())
    if name not in project.servers:
        raise click.UsageError(f"--server must be one of {listing(project.servers)}.")
    return [replace(project.servers[name], snapshot=out or project.servers[name].snapshot)]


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


def _ask(options: ServerOptions, report: Report) -> "ToolList | None":
    # Imported late, since a plain install has no SDK.
    from toolmint.integrations.mcp import McpError, _http, _stdio, _tool_list

    own = Report(report.file)
    options, variables = resolved(options, own)
    report.problems.extend(own.problems)
    if own.failed:
        return None
    try:
        server = (
            _http.HttpServer(options.url, options.headers)
            if options.url
            else _stdio.StdioServer(options.command, options.args, options.env, options.cwd)
        )
    except ValueError as error:
        report.add("bad-config", str(error), "Correct it.")
        return None
    if options.oauth and (not options.url or "authorization" in map(str.lower, options.headers)):
        message = "OAuth goes only with a URL, and without an Authorization header"
        report.add("bad-config", message, "Correct it.")
        return None
    try:
        return _tool_list.fetch_tools(
            server,
            variables,
            timeout=options.timeout,
            elicitation=options.elicitation,
            oauth=options.oauth,
        )
    except McpError as error:
        remedy = _HTTP_REMEDY if options.url else _STDIO_REMEDY
        lines = [*(f"| {line}" for line in error.stderr), remedy]
        report.add("server-failed", error.args[0], "\n".join(lines))
        return None


def _fetch(options: ServerOptions, report: Report, check: bool) -> _Pulled | None:
    found = _ask(options, report)
    if found is None:
        return None
    # A broken snapshot can be replaced, but not checked.
    saved = snapshots.saved_tools(options.snapshot, report if check else Report())
    if found.had_secrets:
        message = "the server's tools quote a credential, which was replaced with ***"
        report.add("hidden-secret", message, "Tell the server's authors.")
    if found.cursor_repeated:
        message = "the server repeated a cursor, so its list may be incomplete"
        names = [tool["name"] for tool in found.tools]
        if missing := [t.get("name") for t in saved or () if t.get("name") not in names]:
            remedy = "If those tools are really gone, delete the snapshot and pull again."
            report.add("server-failed", f"{message}, and it lacks {listing(missing)}", remedy)
        else:
            report.add("partial-list", message, "Check that every tool is there.")
    return _Pulled(options.snapshot, saved, found.tools)


def _changes(pulled: _Pulled, project: Project) -> list[Change]:
    if pulled.saved is None:
        return []
    label = display(pulled.path)
    old, new = (
        contracts_in([list(tools)], pulled.path, project.folder, Report(label))
        for tools in (pulled.saved, pulled.live)
    )
    return compare(old, new, label, project.accepted_changes)


def _drift(stale: Sequence[_Pulled]) -> Sequence[Problem]:
    report = Report()
    for each in stale:
        message = "the snapshot does not match the server"
        report.at(display(each.path)).add("stale-snapshot", message, "Run `toolmint pull`.")
    return report.distinct()


def _summary(pulled: _Pulled, changes: Sequence[Change], check: bool) -> str:
    state = "out of date" if check else "written"
    if not pulled.is_stale:
        state = "up to date"
    elif pulled.saved is not None:
        state += f" ({tally(changes) if changes else 'no change in meaning'})"
    elif check:
        state = "no snapshot to compare with"
    advice = "; run `toolmint pull`" if check and pulled.is_stale else ""
    return f"{display(pulled.path)}: {counted(len(pulled.live), 'tool')}, {state}{advice}"
