"""Read `[tool.toolmint]` and `[tool.black]` from the nearest pyproject.toml."""

import difflib
import keyword
import os
import sys
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from toolmint._documents.files import display, read_text, real_path
from toolmint._json import NotJson, copy_json
from toolmint._json import Path as JsonPath
from toolmint._problems import Report
from toolmint._text import brief

from .options import PackageOptions, Project, ServerOptions, Style

_TABLE = ("tool", "toolmint")
_Check = tuple[str, Callable[[Any], bool]]
_FLAG: _Check = ("true or false", lambda value: isinstance(value, bool))


def _list_of(kind: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _table_of(check: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(map(check, value.values()))


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _are_paths(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_path, value))


_TOP_KEYS: dict[str, _Check] = {
    "packages": ("an array of tables, written [[tool.toolmint.packages]]", _list_of(dict)),
    "servers": (
        "a table of tables, written [tool.toolmint.servers.NAME]",
        _table_of(lambda value: isinstance(value, dict)),
    ),
    "accepted-changes": ("a list of text", _list_of(str)),
    "fmt-off": _FLAG,
}
SERVER_KEYS: dict[str, _Check] = {
    "snapshot": ("a path", _is_path),
    "command": ("text", _is_text),
    "args": ("a list of text", _list_of(str)),
    "env": ("a table of text", _table_of(_is_text)),
    "cwd": ("a path", _is_path),
    "url": ("text", _is_text),
    "headers": ("a table of text", _table_of(_is_text)),
    "config": ("a path", _is_path),
    "timeout": ("a number above zero", lambda value: type(value) in (int, float) and value > 0),
    "elicitation": _FLAG,
    "oauth": _FLAG,
    "openapi": _FLAG,
}
_GOES_WITH = {"args": "command", "env": "command", "cwd": "command", "headers": "url"}
PACKAGE_KEYS: dict[str, _Check] = {
    "sources": ("a list of paths", _are_paths),
    "output": ("a path", _is_path),
    "include": ("a list of globs", _list_of(str)),
    "exclude": ("a list of globs", _list_of(str)),
    "prefix": ("text", _is_text),
    "renames": ("a table of names; quote a name that holds a dot", _table_of(_is_text)),
    "patches": ("a table of lists of JSON Patch operations", _table_of(_list_of(dict))),
    "flatten": _FLAG,
    "tools": (
        "a table of tables, written [tool.toolmint.packages.tools.NAME]",
        _table_of(lambda value: isinstance(value, dict)),
    ),
    "bound": ("a list of arguments' names", _list_of(str)),
    "credentials": ("a list of arguments' names", _list_of(str)),
    "recordings": ("a list of paths", _are_paths),
    "enforce-formats": _FLAG,
    "providers": ("a list of providers' names", _list_of(str)),
    "lint-ignore": ("a list of text", _list_of(str)),
}
_PATHS: _Check = ("a list of paths, such as shipping.name", _list_of(str))
TOOL_KEYS: dict[str, _Check] = {
    "arguments": _PATHS,
    "drop": _PATHS,
    "description": ("text, and not empty", lambda value: _is_text(value) and bool(value.strip())),
    "result": ("a list of one or more paths", lambda value: _PATHS[1](value) and bool(value)),
}


def load_project(start: Path, report: Report) -> Project:
    """The project is the nearest folder with a pyproject.toml, or else `start` itself."""
    start = start.absolute()
    candidates = (folder / "pyproject.toml" for folder in (start, *start.parents))
    file = next(filter(os.path.isfile, candidates), None)
    return Project(start) if file is None else read_project(file, report)


def read_project(file: Path, report: Report, text: str | None = None) -> Project:
    """`text` stands for what the file holds."""
    report = report.at(display(file))
    try:
        tools = tomllib.loads(read_text(file) if text is None else text).get("tool", {})
        table = copy_json(tools.get("toolmint", {}))
    except NotJson as error:
        report.add("bad-config", str(error), "Quote it as text.", (*_TABLE, *error.path))
        return Project(file.parent)
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        report.add("bad-config", f"cannot read the file: {error}", "Fix its syntax.")
        return Project(file.parent)
    packages: dict[Path, PackageOptions] = {}
    table = _checked(table, _TOP_KEYS, _TABLE, report)
    for index, entry in enumerate(table.get("packages", ())):
        _add_package(packages, entry, file.parent, (*_TABLE, "packages", index), report)
    servers: dict[str, ServerOptions] = {}
    for name, entry in table.get("servers", {}).items():
        _add_server(servers, name, entry, file.parent, report)
    style = _style(tools.get("black"), report)
    accepted, fmt_off = table.get("accepted-changes", ()), table.get("fmt-off", False)
    return Project(file.parent, style, packages, servers, accepted, fmt_off)


def check_output(folder: Path, report: Report, path: JsonPath = ()) -> None:
    name = Path(os.path.abspath(folder)).name
    if not name.isidentifier() or keyword.iskeyword(name):
        message = f"the output folder {brief(name)} is not a name that Python can import"
        report.add("bad-config", message, "Use letters, digits and underscores.", path)
    is_top_level = not os.path.isfile(folder.absolute().parent / "__init__.py")
    if is_top_level and name in {*sys.stdlib_module_names, "pydantic", "toolmint"}:
        message = f"the output folder {brief(name)} has the name of a module that Python needs"
        report.add("name-collision", message, "Choose another name.", path)


def checked_tools(tables: Mapping[str, Any], path: JsonPath, report: Report) -> dict[str, Any]:
    checked = {}
    for glob, table in tables.items():
        if inner := [key for key, value in table.items() if isinstance(value, dict)]:
            message = f"{brief(inner[0])} is a table, where a setting belongs"
            remedy = f"Quote a tool's name if it holds a dot: {brief(f'{glob}.{inner[0]}')}."
            report.add("bad-config", message, remedy, (*path, glob))
        else:
            checked[glob] = _checked(table, TOOL_KEYS, (*path, glob), report)
    return checked


def _add_package(
    packages: dict[Path, PackageOptions],
    entry: dict[str, Any],
    folder: Path,
    path: JsonPath,
    report: Report,
) -> None:
    table = _checked(entry, PACKAGE_KEYS, path, report)
    for key in ("sources", "output"):
        if not entry.get(key):
            report.add("bad-config", f"the package has no {key}", "Add it.", path)
    if not table.get("sources") or not table.get("output"):
        return
    output = real_path(folder / table.pop("output"))
    check_output(output, report, (*path, "output"))
    if output in packages:
        remedy = "List all the sources in one package, or use two folders."
        report.add("bad-config", "another package has the same output", remedy, (*path, "output"))
    for key in table.keys() & {"sources", "recordings"}:
        table[key] = [folder / each for each in table[key]]
    table["tools"] = checked_tools(table.get("tools", {}), (*path, "tools"), report)
    options = {key.replace("-", "_"): value for key, value in table.items()}
    packages[output] = PackageOptions(**options, origin=report.file)


def _add_server(
    servers: dict[str, ServerOptions],
    name: str,
    entry: dict[str, Any],
    folder: Path,
    report: Report,
) -> None:
    path = (*_TABLE, "servers", name)
    table = _checked(entry, SERVER_KEYS, path, report)
    if sum(bool(entry.get(key)) for key in ("command", "url", "config")) != 1:
        message = "the server needs exactly one of command, url and config"
        report.add("bad-config", message, "Correct it.", path)
    for key, needed in _GOES_WITH.items():
        if key in entry and needed not in entry:
            report.add("bad-config", f"{key} goes only with {needed}", "Remove it.", (*path, key))
    if not entry.get("snapshot"):
        report.add("bad-config", "the server has no snapshot", "Add its path.", path)
    if not table.get("snapshot"):
        return
    table = {"cwd": ".", **table}
    table |= {key: folder / table[key] for key in table.keys() & {"snapshot", "cwd", "config"}}
    if any(real_path(other.snapshot) == real_path(table["snapshot"]) for other in servers.values()):
        message = "another server has the same snapshot"
        report.add("bad-config", message, "Use two files.", (*path, "snapshot"))
    servers[name] = ServerOptions(name=name, **table)


def _checked(
    table: Any, known: Mapping[str, _Check], path: JsonPath, report: Report
) -> dict[str, Any]:
    """Return the entries that are known and well formed, and report the others."""
    if not isinstance(table, dict):
        report.add("bad-config", "expected a table", "Write [[tool.toolmint.packages]].", path)
        return {}
    good = {}
    for key, value in table.items():
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            remedy = f"Did you mean {close[0]}?" if close else f"Known keys: {', '.join(known)}."
            report.add("bad-config", f"unknown key {brief(key)}", remedy, (*path, key))
        elif not known[key][1](value):
            report.add("bad-config", f"{key} must be {known[key][0]}", "Correct it.", (*path, key))
        else:
            good[key] = value
    return good


def _style(table: Any, report: Report) -> Style:
    # black takes its options with dashes or underscores, and a number as text.
    entries = table.items() if isinstance(table, dict) else ()
    options = {key.lstrip("-").replace("_", "-"): value for key, value in entries}
    length = str(options.get("line-length", Style.line_length))
    if not length.isdecimal():
        path = ("tool", "black", "line-length")
        report.add("bad-config", "line-length must be a whole number", "Correct it.", path)
        return Style()
    return Style(
        line_length=int(length),
        string_normalization=not options.get("skip-string-normalization"),
        magic_trailing_comma=not options.get("skip-magic-trailing-comma"),
        preview=bool(options.get("preview")),
    )
