"""Write the snapshot, the entries in pyproject.toml and the package: all of them, or none."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from toolmint._documents.files import display, read_text, real_path, replace_file
from toolmint._problems import Report
from toolmint._project import editing
from toolmint._project.config import read_project
from toolmint._project.options import PackageOptions, Project, ServerOptions
from toolmint._text import brief
from toolmint.integrations._secrets import Secrets, named_arguments

from ..generate import plan, write
from ..pull.command import fetch
from ..terminal import counted, exit_on_errors, print_problems, say

_NO_TOOL_LIST = ("bad-syntax", "bad-tool")
_OTHER_NAME = "choose another name with --out."

_VARIABLE = re.compile(r"\$\{\w+\}")


def set_up(
    folder: Path, package: dict[str, Any], server: ServerOptions | None, project: Project
) -> Project:
    """Return the project as it is afterwards."""
    file, report = project.folder / "pyproject.toml", Report()
    old = read_text(file) if file.exists() else ""
    text = _with_entries(old, server, package, project, report.at(display(file)))
    planned = read_project(file, report, text)
    exit_on_errors(report, verbose=False)
    options = planned.packages[folder]
    if folder not in project.packages:
        options = replace(options, origin="")  # They are not in the file yet.
    done = []
    with ExitStack() as stack:
        if server:
            stack.enter_context(restored_on_failure(server.snapshot))
            is_new = server.name not in project.servers
            done.append(_pull(planned.servers[server.name], planned, report, is_new=is_new))
        files = _files(folder, options, planned, report)
        if text != old:
            stack.enter_context(restored_on_failure(file))
            _save(file, text)
            done.append(f"{display(file)}: {package['output']} added")
        done.append(write(files, folder))
    for line in done:
        say(line)
    return planned


def _with_entries(
    text: str,
    server: ServerOptions | None,
    package: dict[str, Any],
    project: Project,
    report: Report,
) -> str:
    """Entries that are there already stay, so that the same command can be run again."""
    table = tomllib.loads(text).get("tool", {}).get("toolmint", {})
    known = {real_path(project.folder / it["output"]): it for it in table.get("packages", ())}
    same = known.get(real_path(project.folder / package["output"]))
    servers = _new_servers(server, table.get("servers", {}), project, report) if server else {}
    if same and same | package != same and not report.failed:
        message = f"{package['output']} is already set up in another way"
        report.add("bad-config", message, f"Edit its entry, or {_OTHER_NAME}")
    if report.failed:
        return text
    try:
        return editing.with_entries(text, servers, [] if same else [package])
    except ValueError as error:
        report.add("bad-config", f"cannot add the package: {error}", "Add it by hand.")
        return text


def _new_servers(
    server: ServerOptions, written: dict[str, Any], project: Project, report: Report
) -> dict[str, Any]:
    if server == project.servers.get(server.name):
        return {}
    entry = server_entry(server, project.folder)
    if written.get(server.name, entry) != entry:
        message = f"the server {brief(server.name)} is already set up in another way"
        remedy = "rename it in one of the files." if server.config else _OTHER_NAME
        report.add("bad-config", message, f"Edit its entry, or {remedy}")
    for other in project.servers.values():
        if other.name != server.name and real_path(other.snapshot) == real_path(server.snapshot):
            message = f"{entry['snapshot']} is the snapshot of the server {brief(other.name)}"
            report.add("bad-config", message, _OTHER_NAME.capitalize())
    return {} if server.name in written else {server.name: entry}


def _pull(server: ServerOptions, project: Project, report: Report, *, is_new: bool) -> str:
    pulled = fetch(server, project, report, check=False)
    exit_on_errors(report, verbose=False)
    assert pulled is not None
    if pulled.new_text is not None and is_new and os.path.lexists(pulled.path):
        remedy = f"Move it, or {_OTHER_NAME}"
        report.at(display(pulled.path)).add("not-ours", "the snapshot would replace it", remedy)
    elif pulled.new_text is not None:
        replace_file(pulled.path, pulled.new_text, report)
    exit_on_errors(report, verbose=False)
    state = "up to date" if pulled.new_text is None else "written"
    return f"{display(pulled.path)}: {counted(pulled.tool_count, 'tool')}, {state}"


def _files(
    folder: Path, options: PackageOptions, project: Project, report: Report
) -> dict[str, str]:
    plans = plan({folder: options}, project, report, use_cache=True)
    if report.failed:
        _refuse_editors_files(options, report)
    exit_on_errors(report, verbose=False)
    print_problems(report.distinct(), verbose=False)
    return plans[folder][0]


def _refuse_editors_files(options: PackageOptions, report: Report) -> None:
    """In place of the report's errors, which may quote a token from such a file."""
    from toolmint._project.editors import lists_servers  # Most runs need none of its libraries.

    unread = {it.file for it in report.problems if it.code in _NO_TOOL_LIST and it.tool is None}
    for source in options.sources:
        if isinstance(source, Path) and display(source) in unread and lists_servers(source):
            message = f"{brief(display(source))} lists servers, and not their tools."
            raise click.UsageError(f"{message} Put --config before it.")


def _save(file: Path, text: str) -> None:
    report = Report(display(file))
    try:
        editing.save(file, text)
    except (OSError, UnicodeError) as error:
        report.add("unwritable", f"cannot write the file: {error}", "Check its permissions.")
    exit_on_errors(report, verbose=False)


@contextmanager
def restored_on_failure(path: Path) -> Iterator[None]:
    path, old = real_path(path), None
    with suppress(OSError):
        old = path.read_bytes()
    had_file, had_folder = os.path.exists(path), os.path.exists(path.parent)
    try:
        yield
    except BaseException:
        with suppress(OSError):  # What could not be written needs no undoing.
            if not had_file:
                path.unlink(missing_ok=True)
            elif old is not None and path.read_bytes() != old:
                path.write_bytes(old)
            if not had_folder:
                path.parent.rmdir()
        raise


def server_entry(server: ServerOptions, folder: Path) -> dict[str, Any]:
    _refuse_credentials(server)
    entry = {
        "command": server.command,
        "args": [*server.args],
        "env": server.env,
        "cwd": server.command and folder != Path.cwd() and relative(Path.cwd(), folder),
        "url": server.url,
        "headers": server.headers,
        "config": server.config and relative(server.config, folder),
        "oauth": server.oauth,
        "elicitation": server.elicitation,
        "timeout": server.timeout != ServerOptions.timeout and server.timeout,
    }
    kind = {} if server.openapi is None else {"openapi": server.openapi}
    return without_empty(entry) | kind | {"snapshot": relative(server.snapshot, folder)}


def without_empty(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if value}


def relative(path: str | Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _refuse_credentials(server: ServerOptions) -> None:
    """pyproject.toml gets committed."""
    named = [*server.env.items(), *server.headers.items(), ("", server.url)]
    named += named_arguments(server.args)
    written = [(name, _VARIABLE.sub("", value).strip()) for name, value in named]
    if Secrets(written).masked([value for _, value in written]).is_changed:
        raise click.UsageError(
            "This would write a credential into pyproject.toml. Put it in an environment variable, "
            "and pass --token-env NAME or --env NAME, or write '${NAME}' in single quotes."
        )
