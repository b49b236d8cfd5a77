"""Add a package to pyproject.toml, generate it, and say how to use it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from toolmint._catalog.discovery import find_files
from toolmint._documents.files import display, names_yaml, real_path
from toolmint._problems import Report
from toolmint._project.config import check_output, load_project
from toolmint._project.options import Project, ServerOptions
from toolmint._project.servers import serves_description

from ..pull.choosing import chosen, server_options
from ..terminal import (
    PATH,
    bind_option,
    credential_option,
    exclude_option,
    exit_on_errors,
    include_option,
    say,
)
from .setting_up import relative, set_up, without_empty
from .target import Target, target_of
from .usage import description_in, usage


@click.command()
@click.argument("given", nargs=-1, metavar="FILE... | URL | -- COMMAND...")
@click.option("--out", type=PATH, help="The package's folder; by default, a name like shop_tools.")
@include_option
@exclude_option
@bind_option
@credential_option
@click.option("--server", "server_name", metavar="NAME", help="One server of --config.")
@server_options
def init(
    given: tuple[str, ...],
    out: Path | None,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    bind: tuple[str, ...],
    credentials: tuple[str, ...],
    url: str | None,
    config: Path | None,
    server_name: str | None,
    **reaching: Any,
) -> None:
    """Start here: set up and generate the tools of a server, a URL or a file.

    It adds a package to the nearest pyproject.toml, or to a new one, and prints the lines that use
    it. What an MCP server or the URL of an OpenAPI description gives is saved in schemas/.

    \b
    Examples:
      toolmint init -- python server.py
      toolmint init https://shop.example.com/mcp --token-env SHOP_TOKEN
      toolmint init --config .vscode/mcp.json --server shop
      toolmint init openapi.yaml --include orders --out shop_tools
    """
    report, target = Report(), target_of(given, url, config, server_name)
    project = load_project(Path.cwd(), report)
    if config:
        from toolmint._project.editors import find_server  # Most runs need none of its libraries.

        found = find_server(config, target.server, project.folder, report.at(display(config)))
        target = target._replace(server=found.name if found else "")
    folder = real_path(out or Path(f"{target.name}_tools"))
    check_output(folder, report)
    exit_on_errors(report, verbose=False)
    name = folder.name.removesuffix("_tools") or folder.name
    server = _server(target, name, project, **reaching)
    sources = [server.snapshot] if server else target.sources
    package: dict[str, Any] = {
        "sources": [relative(each, project.folder) for each in sources],
        "output": relative(folder, project.folder),
    }
    lists = {"include": include, "exclude": exclude, "bound": bind, "credentials": credentials}
    package |= without_empty({key: [*values] for key, values in lists.items()})
    files = [Path(each) for each in target.sources]
    if folder not in project.packages and _has_bodies(files, server):
        package["flatten"] = True
    planned = set_up(folder, package, server, project)
    say("")
    say("To use it:")
    say("")
    for line in usage(folder, planned.packages[folder], planned):
        say(f"    {line}".rstrip())


def _has_bodies(files: list[Path], server: ServerOptions | None) -> bool:
    if server:
        return serves_description(server)
    return description_in([each.path for each in find_files(files, Report())]) is not None


def _server(
    target: Target,
    name: str,
    project: Project,
    *,
    env: tuple[str, ...],
    token_env: str | None,
    header: tuple[str, ...],
    **settings: Any,
) -> ServerOptions | None:
    settings = {key: value for key, value in settings.items() if value is not None}
    if target.sources:
        if env or token_env or header or any(settings.values()):
            raise click.UsageError(
                "With a FILE, only --out, --include, --exclude, --bind and --credential apply."
            )
        return None
    path = Path((target.url or "").partition("?")[0])
    (server,) = chosen(
        project,
        command=target.command,
        out=Path("schemas", f"{name}.{'yaml' if names_yaml(path) else 'json'}"),
        url=target.url,
        config=target.config,
        server=None,
        env=env,
        token_env=token_env,
        header=header,
    )
    headers = {key: value.strip() for key, value in server.headers.items()}
    server = replace(server, name=target.server or name, headers=headers)
    known = project.servers.get(server.name)
    if (
        known
        and known.config
        and server.config
        and real_path(known.config) == real_path(server.config)
    ):
        server = known  # An editor's server has one name, however many packages use it.
    return replace(server, **settings)
