"""Which servers to pull, from the command line or from pyproject.toml."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from toolmint._documents.files import real_path
from toolmint._project.options import Project, ServerOptions
from toolmint._text import listing

from ..terminal import PATH

_SERVER_OPTIONS = [
    click.option("--config", type=PATH, help="An editor's file of MCP servers, such as mcp.json."),
    click.option("--url", help="A streamable HTTP server or an OpenAPI description."),
    click.option(
        "--openapi/--no-openapi",
        default=None,
        help="Whether the URL is a description; by default, if it ends in .json, .yaml or .yml.",
    ),
    click.option("--env", multiple=True, metavar="NAME[=VALUE]", help="A variable for COMMAND."),
    click.option("--token-env", metavar="NAME", help="The variable that holds a bearer token."),
    click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="May hold ${VARIABLE}."),
    click.option("--oauth", is_flag=True, help="Log in to an HTTP server in a browser."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help=f"For each server; {ServerOptions.timeout:g} by default.",
    ),
    click.option(
        "--elicitation", is_flag=True, help="Also list tools that ask the user questions."
    ),
]


def server_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_SERVER_OPTIONS):
        command = option(command)
    return command


def chosen(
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
    if real_path(out) in (real_path(each) for each in (config, Path("pyproject.toml")) if each):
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
            "Give --out with COMMAND, --url or --config, or add a server with `toolmint init`."
        )
    if name is None:
        return list(project.servers.values())
    if name not in project.servers:
        raise click.UsageError(f"--server must be one of {listing(project.servers)}.")
    return [replace(project.servers[name], snapshot=out or project.servers[name].snapshot)]
