"""What the commands print: problems, progress, and text that is safe for a terminal or a CI log."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from toolmint._problems import Problem, Report
from toolmint._text import visible
from toolmint.codegen._jobs import Progress, no_progress

EXIT_FINDINGS = 1
EXIT_BAD_INPUT = 2

PATH = click.Path(path_type=Path, readable=False)
bind_option = click.option(
    "--bind",
    multiple=True,
    metavar="[TOOL:]NAME",
    help="An argument that the application supplies.",
)
credential_option = click.option(
    "--credential",
    "credentials",
    multiple=True,
    metavar="[TOOL:]NAME",
    help="An argument that is added as a call leaves.",
)
include_option = click.option(
    "--include", multiple=True, metavar="GLOB", help="Only tools of such a name or tag."
)
exclude_option = click.option(
    "--exclude", multiple=True, metavar="GLOB", help="No tools of such a name or tag."
)
flatten_option = click.option(
    "--flatten", is_flag=True, help="Make the fields of a body arguments, for SOURCES."
)
COLOURS = {"error": "red", "warning": "yellow", "notice": "cyan"}
_EXAMPLES = 3
# CI runners obey `::command` at the start of a line, and `##[command]` anywhere in it.
_CI_COMMAND = re.compile(r"(?<![^\s]):(?=:)|#(?=#(vso)?\[)")


def inert(text: str, *, err: bool = False) -> str:
    """Make text printable, and unable to move the cursor or command a CI runner."""
    escaped = _CI_COMMAND.sub(lambda match: f"\\x{ord(match[0]):02x}", visible(text))
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str, *, label: str = "", colour: str | None = None, err: bool = False) -> None:
    """Print one line of inert text."""
    printable = inert(text, err=err)
    line = (
        click.style(label, fg=colour, bold=True) + printable
        if label
        else click.style(printable, fg=colour)
    )
    click.echo(line, err=err)


def print_json(value: Any) -> None:
    text = json.dumps(value, indent=2, default=datetime.isoformat)
    click.echo(text.replace("##", r"#\u0023"))  # A CI runner obeys `##[command]` anywhere.


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def print_problems(problems: Iterable[Problem], *, verbose: bool) -> None:
    """Print every error and lost tool. The rest of one kind in one file are printed as a group."""
    groups = defaultdict(list)
    for index, problem in enumerate(sorted(problems, key=lambda each: each.severity == "error")):
        alone = verbose or problem.severity == "error" or problem.code == "left-out"
        groups[index if alone else (problem.file, problem.code)].append(problem)
    for first, *others in groups.values():
        label, colour = f"{first.severity}[{first.code}] ", COLOURS[first.severity]
        where = f"{first.file}: {len(others) + 1} places" if others else first.place
        heading = where if others else ": ".join(filter(None, [where, first.message]))
        say(heading, label=label, colour=colour, err=True)
        if others:
            _print_examples([first, *others])
        for remedy in list(dict.fromkeys(p.remedy for p in (first, *others) if p.remedy))[:2]:
            for line in remedy.split("\n"):
                say(f"  {line}", err=True)


def exit_on_errors(report: Report, *, verbose: bool) -> None:
    if report.failed:
        problems = report.distinct()
        print_problems(problems, verbose=verbose)
        say(f"{counted(sum(p.severity == 'error' for p in problems), 'error')}.", err=True)
        sys.exit(EXIT_BAD_INPUT)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading files", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )


def _print_examples(problems: list[Problem]) -> None:
    if problems[0].code == "large-definition":  # Each needs a setting of its own.
        for problem in problems:
            say(f"  tool {problem.tool}: {problem.message}", err=True)
        return
    by_message = defaultdict(list)
    for problem in problems:
        by_message[problem.message].append(problem)
    for message, (first, *others) in list(by_message.items())[:_EXAMPLES]:
        place = first.place.removeprefix(first.file).removeprefix(": ")
        more = f" (and {len(others)} more)" if others else ""
        say(f"  {place}: {message}{more}" if place else f"  {message}{more}", err=True)
    if len(by_message) > _EXAMPLES:
        rest = sum(map(len, list(by_message.values())[_EXAMPLES:]))
        say(f"  and {rest} more; --verbose lists every place", err=True)


class Group(click.Group):
    """Its help gives each command's summary whole."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """click would cut a summary that is longer than its line."""
        commands = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        rows = [(name, it.get_short_help_str(sys.maxsize)) for name, it in commands.items() if it]
        with formatter.section("Commands"):
            formatter.write_dl(rows)
