"""Find a server in the settings of VS Code, Cursor, Claude or Gemini CLI, as that editor would.

Those files hold tokens, so no message quotes their text.
"""

import io
import json
import os
from bisect import bisect_left
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jsonc
from dotenv import dotenv_values
from toolmint._documents.files import checked_copies, display, names_yaml, read_documents, read_text
from toolmint._documents.json_parser import without_quote
from toolmint._problems import Report
from toolmint._text import brief, listing

from .config import SERVER_KEYS
from .options import ServerOptions
from .variables import Variables

_KEYS = {key: SERVER_KEYS[key] for key in ("command", "args", "env", "cwd", "url", "headers")}
_KEYS["envFile"] = SERVER_KEYS["cwd"]
_URL_KEYS = ("httpUrl", "url", "serverUrl")
_EDITOR_FOLDERS = (".vscode", ".cursor", ".gemini", ".claude-plugin")
_GEMINI_FILES = ("settings.json", "gemini-extension.json")
_GEMINI_KEYS = {"httpUrl", "trust", "includeTools", "excludeTools"}


class ListedServer(NamedTuple):
    name: str
    entry: dict[str, Any]
    workspace: Path
    is_vs_code: bool


def from_editor(
    options: ServerOptions, file: Path, report: Report
) -> tuple[ServerOptions, dict[str, str]]:
    """Return the options that the file gives, and the variables that went into them."""
    found = find_server(file, options.name, options.cwd or Path(), report)
    if found is None:
        return options, {}
    name, entry, workspace, is_vs_code = found
    file = Path(os.path.abspath(file))
    variables = Variables(report, predefined=_predefined(file, workspace), takes_empty=True)
    # In any other editor's file, `$NAME` is plain text, such as a password or a line for a shell.
    if not is_vs_code and _is_for_gemini(file, entry):
        environment = {**read_nearest_env_file(workspace, report), **os.environ}
        variables = replace(variables, environment=environment, takes_bare=True)
    settings = variables.filled(_settings(name, entry, report))
    settings["cwd"] = workspace / _at_home(settings.get("cwd", ""))
    settings["command"] = _at_home(settings.get("command", ""))
    if is_vs_code:
        settings["args"] = [*map(_at_home, settings.get("args", ()))]
    if (env_file := settings.pop("envFile", "")) and settings["command"] and not report.failed:
        given = read_env_file(workspace / _at_home(env_file), "its envFile", report)
        unset = entry.get("env") or {}  # A null there takes a variable away.
        settings["env"] = {k: given[k] for k in given if k not in unset} | settings.get("env", {})
    return replace(options, **settings), variables.used


def find_server(file: Path, name: str, folder: Path, report: Report) -> ListedServer | None:
    """The server of that name, or without a name, the file's only one."""
    documents = read_settings(file, report)
    if documents is None:
        return None
    workspace = _workspace(Path(os.path.abspath(file))) or Path(os.path.abspath(folder))
    servers, is_vs_code = _servers_in(documents, workspace)
    chosen = _chosen(servers, name, report)
    return None if chosen is None else ListedServer(chosen, servers[chosen], workspace, is_vs_code)


def lists_servers(file: Path) -> bool:
    documents = read_settings(file, Report()) or []
    # An AsyncAPI description has a table of servers too.
    return bool(_servers_in(documents, Path.cwd())[0]) and "info" not in documents[0]


def _workspace(file: Path) -> Path | None:
    """The folder that the file belongs to. A user's own file belongs to none."""
    if file.parent.name in _EDITOR_FOLDERS:
        return None if file.parents[1] == Path.home() else file.parents[1]
    return file.parent if file.name == ".mcp.json" else None


def _servers_in(documents: list[Any], workspace: Path) -> tuple[dict[str, Any], bool]:
    """The servers by name, and whether they are in VS Code's layout."""
    match documents:
        case [{"projects": dict(projects)} as top] if "servers" not in top:  # Claude Code's own.
            return _listed(top) | _listed(projects.get(workspace.as_posix())), False
        case [{"mcpServers": dict(servers)}] if servers:
            return servers, False
        case [
            {"servers": dict(servers)}
            | {"mcp": {"servers": dict(servers)}}
            | {"settings": {"mcp": {"servers": dict(servers)}}}
        ]:
            return servers, True
    return {}, False


def _listed(table: Any) -> dict[str, Any]:
    servers = table.get("mcpServers") if isinstance(table, dict) else None
    return servers if isinstance(servers, dict) else {}


def _chosen(servers: dict[str, Any], name: str, report: Report) -> str | None:
    name = name or (next(iter(servers)) if len(servers) == 1 else "")
    if isinstance(servers.get(name), dict):
        return name
    if servers:
        message = f"there is no server {brief(name)}" if name else "there are several servers"
        report.add("bad-config", message, f"Name one of {listing(servers)}.")
    else:
        remedy = 'It should hold {"mcpServers": {"NAME": {"command": ...}}}.'
        report.add("bad-config", "the file lists no servers", remedy)
    return None


def _is_for_gemini(file: Path, entry: dict[str, Any]) -> bool:
    is_named = file.name in _GEMINI_FILES or file.parent.name == ".gemini"
    return is_named or not _GEMINI_KEYS.isdisjoint(entry)


def _predefined(file: Path, workspace: Path) -> dict[str, str]:
    folders = f"workspaceFolder:{workspace.name}", "workspaceFolder", "workspaceRoot", "cwd"
    return {
        **dict.fromkeys((*folders, "workspacePath", "CLAUDE_PROJECT_DIR"), str(workspace)),
        **dict.fromkeys(("pathSeparator", "/"), os.sep),
        "workspaceFolderBasename": workspace.name,
        "userHome": str(Path.home()),
        "extensionPath": str(file.parent),
        "CLAUDE_PLUGIN_ROOT": str(_workspace(file) or file.parent),
    }


def _at_home(path: str) -> str:
    return os.path.expanduser(path) if path[:2] in ("~", "~/", f"~{os.sep}") else path


def _settings(name: str, entry: dict[str, Any], report: Report) -> dict[str, Any]:
    """Editors keep their own keys in the same entry, so unknown ones are ignored."""

    def refuse(message: str, remedy: str = "Correct it.") -> None:
        report.add("bad-config", f"server {brief(name)}: {message}", remedy)

    entry = entry | {"url": next(filter(None, map(entry.get, _URL_KEYS)), None)}
    if isinstance(entry.get("env"), dict):  # Ports and flags are often left unquoted.
        env = ((k, v) for k, v in entry["env"].items() if v is not None)
        entry["env"] = {k: brief(v) if isinstance(v, int | float) else v for k, v in env}
    settings = {key: entry[key] for key in _KEYS if entry.get(key) is not None}
    for key in [key for key, value in settings.items() if not _KEYS[key][1](value)]:
        refuse(f"{key} must be {_KEYS[key][0]}")
        del settings[key]
    if bool(entry.get("command")) == bool(entry["url"]):
        refuse("it needs either a command or a url")
    if "sse" in (entry.get("type"), entry.get("transport")):
        refuse("the old SSE transport is not supported", "Use its streamable HTTP address.")
    return settings


def read_settings(file: Path, report: Report) -> list[Any] | None:
    """Return the top-level values of JSON with comments and trailing commas, or of YAML."""
    if names_yaml(file):
        own = Report(report.file)
        documents = read_documents(file, own)
        report.problems.extend(replace(p, message=without_quote(p.message)) for p in own.problems)
        return documents
    text = _text_of(file, "the file", report)
    if text is None:
        return None
    try:
        return checked_copies([jsonc.loads(text)] if text.strip() else [], report)
    except json.JSONDecodeError as error:
        message = f"invalid JSON at line {_line_of(error, text)}: {error.msg.removesuffix(' at')}"
        report.add("bad-syntax", message, "Fix the syntax. Comments and trailing commas are fine.")
    except (ValueError, RecursionError):
        report.add("over-limit", "a value is too long or too deeply nested", "Remove it.")
    return None


def read_env_file(file: Path, label: str, report: Report) -> dict[str, str]:
    """A `$` in a value is kept, as the editors keep it."""
    text = _text_of(file, label, report) or ""
    values = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def read_nearest_env_file(folder: Path, report: Report) -> dict[str, str]:
    """The variables that Gemini CLI loads when it is started in the folder."""
    folders = (folder, *folder.parents, Path.home())
    files = (each / name for each in folders for name in (".gemini/.env", ".env"))
    file = next((each for each in files if each.is_file()), None)
    return {} if file is None else read_env_file(file, display(file), report)


def _text_of(file: Path, label: str, report: Report) -> str | None:
    try:
        return read_text(file)
    except OSError as error:
        report.add("unreadable", f"cannot read {label}: {error.strerror}", "Check the path.")
    except ValueError:
        report.add("unreadable", f"cannot read {label} as text", "Save it as UTF-8.")
    return None


def _line_of(error: json.JSONDecodeError, text: str) -> int:
    """The library counts lines once comments are gone, so find how many it takes to fail alike."""
    lines, up_to_fault = text.split("\n"), error.doc[: error.pos + 1]

    def fails_alike(count: int) -> bool:
        try:
            jsonc.loads("\n".join(lines[:count]))
        except json.JSONDecodeError as other:
            return other.doc.startswith(up_to_fault)
        return False

    return min(bisect_left(range(len(lines) + 1), True, key=fails_alike), len(lines))
