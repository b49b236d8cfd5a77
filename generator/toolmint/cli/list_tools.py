"""`toolmint list`."""

from pathlib import Path
from typing import Any

import click
from toolmint._json import json_text
from toolmint._problems import Report
from toolmint._project.config import load_project
from toolmint._project.options import PackageOptions
from toolmint.codegen._ir import Class
from toolmint.codegen._jobs import ToolModule
from toolmint.codegen._pipeline import load_tools

from .packages import package_option, to_read
from .show import shown_to_model
from .terminal import (
    PATH,
    bind_option,
    counted,
    credential_option,
    exclude_option,
    exit_on_errors,
    flatten_option,
    include_option,
    print_json,
    print_problems,
    progress_bar,
    say,
)


@click.command("list")
@click.argument("sources", nargs=-1, type=PATH)
@package_option
@include_option
@exclude_option
@flatten_option
@bind_option
@credential_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, for a script.")
@click.option("--verbose", "-v", is_flag=True, help="List every warning instead of grouping them.")
def list_tools(
    sources: tuple[Path, ...],
    names: tuple[str, ...],
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    flatten: bool,
    bind: tuple[str, ...],
    credentials: tuple[str, ...],
    as_json: bool,
    verbose: bool,
) -> None:
    """List the tools in SOURCES, or in the configured packages.

    For each tool: its arguments, how many are required, and the bytes that a model is shown.

    With --json, each tool has package, name, source_name, python_name, description, arguments,
    required, bound, credentials and shown_bytes. After an error, no JSON is printed.

    \b
    Examples:
      toolmint list schemas/shop.json
      toolmint list --json
    """
    report = Report()
    project = load_project(Path.cwd(), report)
    given = PackageOptions(
        sources=sources,
        include=include,
        exclude=exclude,
        flatten=flatten,
        bound=bind,
        credentials=credentials,
    )
    with progress_bar() as progress:
        loaded = {
            package: [
                _row(package, tool) for tool in load_tools(each, project, report, progress, given)
            ]
            for package, each in to_read(project, given, names, report)
        }
    if not any(loaded.values()) and not report.failed:
        raise click.UsageError("--include and --exclude leave no tools.")
    tables = [] if as_json else [(package, rows) for package, rows in loaded.items() if rows]
    for index, (package, rows) in enumerate(tables):
        if index:
            say("")
        _print_table(f"{package}: " if package else "", rows)
    exit_on_errors(report, verbose=verbose)
    print_problems(report.distinct(), verbose=verbose)
    if as_json:
        print_json([row for rows in loaded.values() for row in rows])


def _row(package: str | None, module: ToolModule) -> dict[str, Any]:
    names = module.exports.names
    model = next(each for each in module.declarations if each.name == module.exports.args_type)
    assert isinstance(model, Class)
    return {
        "package": package,
        "name": names.shown,
        "source_name": names.source,
        "python_name": names.python,
        "description": module.tool.description,
        "arguments": [field.wire_name for field in model.fields],
        "required": [field.wire_name for field in model.fields if field.required],
        "bound": module.tool.supplied.bound,
        "credentials": module.tool.supplied.credentials,
        "shown_bytes": len(json_text(shown_to_model(module)).encode()),
    }


def _print_table(heading: str, rows: list[dict[str, Any]]) -> None:
    unbound = sum(not row["bound"] for row in rows)
    columns = [_column(key, rows) for key in ("bound", "credentials")]
    headings, *supplied = map("".join, zip(*columns, strict=True))
    width = max(4, *(len(row["name"]) for row in rows))
    say(f"{'TOOL':{width}}  ARGUMENTS  REQUIRED  SHOWN BYTES{headings}".rstrip())
    for row, cells in zip(rows, supplied, strict=True):
        counts = f"{len(row['arguments']):9}  {len(row['required']):8}  {row['shown_bytes']:11,}"
        source = "" if row["source_name"] == row["name"] else f"  from {row['source_name']}"
        say(f"{row['name']:{width}}  {counts}{cells}{source}".rstrip())
    size = sum(row["shown_bytes"] for row in rows)
    say(f"{heading}{counted(len(rows), 'tool')}, {size:,} bytes shown")
    if 0 < unbound < len(rows):
        say(
            f"{counted(unbound, 'tool')} with nothing bound: only credentials limit what they reach"
        )


def _column(key: str, rows: list[dict[str, Any]]) -> list[str]:
    """A heading and a cell for each row. All are empty if no tool has such arguments."""
    cells = [key.upper(), *(", ".join(row[key]) or "nothing" for row in rows)]
    width, is_used = max(map(len, cells)), any(row[key] for row in rows)
    return [f"  {cell:{width}}" if is_used else "" for cell in cells]
