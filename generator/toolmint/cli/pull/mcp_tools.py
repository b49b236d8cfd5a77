"""Pull the tools of an MCP server."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from toolmint._catalog import snapshots
from toolmint._problems import Report
from toolmint._project.options import ServerOptions
from toolmint._text import listing

from .pulled import Pulled, can_be_saved

if TYPE_CHECKING:
    from toolmint.integrations.mcp._tool_list import ToolList

_OR_OPENAPI = " If the URL is that of an OpenAPI description, add --openapi."
_HTTP_REMEDY = "Check the URL, the login (--token-env or --oauth) and the --timeout." + _OR_OPENAPI
_STDIO_REMEDY = "Check the command and the --timeout. A server gets only the variables in --env."


def pull_tools(
    options: ServerOptions, variables: Mapping[str, str], report: Report, check: bool
) -> Pulled | None:
    try:
        import_module("toolmint.integrations.mcp")
    except ImportError:
        remedy = "Install toolmint with its mcp extra." + (_OR_OPENAPI if options.url else "")
        report.add("bad-config", "pulling an MCP server needs the MCP SDK", remedy)
        return None
    found = _ask(options, variables, report)
    if found is None or not can_be_saved(found.masked, report):
        return None
    # A broken snapshot can be replaced, but not checked.
    saved = snapshots.saved_tools(options.snapshot, report if check else Report())
    for name, fault in found.left_out.items():
        message = f"MCP forbids calling it over HTTP, so it was left out: {fault}"
        report.at(report.file, name).add("left-out", message, "Tell the server's authors.")
    if found.cursor_repeated:
        message = "the server repeated a cursor, so its list may be incomplete"
        names = [tool["name"] for tool in found.tools]
        if missing := [t.get("name") for t in saved or () if t.get("name") not in names]:
            remedy = "If those tools are really gone, delete the snapshot and pull again."
            report.add("server-failed", f"{message}, and it lacks {listing(missing)}", remedy)
        else:
            report.add("partial-list", message, "Check that every tool is there.")
    is_same = saved is not None and snapshots.is_same(saved, found.tools)
    return Pulled(
        path=options.snapshot,
        saved=saved,
        live=found.tools,
        tool_count=len(found.tools),
        new_text=None if is_same else snapshots.snapshot_text(found.tools, saved or ()),
    )


def _ask(options: ServerOptions, variables: Mapping[str, str], report: Report) -> "ToolList | None":
    # Imported late, since a plain install has no SDK.
    from toolmint.integrations.mcp import McpError, _servers, _tool_list

    try:
        server = (
            _servers.HttpServer(options.url, options.headers)
            if options.url
            else _servers.StdioServer(options.command, options.args, options.env, options.cwd)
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
