"""Print a command's findings on standard output: as text, as JSON or as GitHub annotations."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

import click
from toolmint._documents.files import real_path
from toolmint._json import json_text
from toolmint._problems import Problem

from .terminal import COLOURS, inert, print_json, say

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="How to print the findings; github writes workflow annotations.",
)


def print_findings(
    groups: Mapping[str, Sequence[Problem]], output_format: str, summary: Iterable[str] = ()
) -> None:
    """`groups` holds the findings by their heading, which may be empty. Only text has headings."""
    findings = [problem for group in groups.values() for problem in group]
    if output_format == "json":
        print_json({"findings": [asdict(problem) for problem in findings]})
    elif output_format == "github":
        _print_annotations(findings)
    else:
        _print_text(groups)
    for line in summary:
        say(line, err=output_format == "json")


def _print_text(groups: Mapping[str, Sequence[Problem]]) -> None:
    for heading, problems in groups.items():
        if heading and problems:
            say("", label=f"{heading}:")
        for problem in problems:
            label = f"{problem.severity}[{problem.code}] "
            text = ": ".join(filter(None, [problem.place, problem.message]))
            say(text, label=label, colour=COLOURS[problem.severity])
            if problem.remedy:
                say(f"  {problem.remedy}")


def _print_annotations(findings: Sequence[Problem]) -> None:
    text_of, from_root = cache(_text_of), cache(_from_root)
    for problem in findings:
        properties = {"file": from_root(problem.file)} if problem.file else {}
        if problem.tool is not None and (line := _line_of(problem.tool, text_of(problem.file))):
            properties["line"] = str(line)
        properties["title"] = problem.code
        listed = ",".join(f"{key}={_escaped(value, '%:,')}" for key, value in properties.items())
        place = problem.place.removeprefix(problem.file).removeprefix(": ")
        lines = [": ".join(filter(None, [place, problem.message])), problem.remedy]
        message = "%0A".join(_escaped(line, "%") for line in lines if line)
        click.echo(f"::{problem.severity} {listed}::{message}")


def _from_root(file: str) -> str:
    """GitHub finds a file only by its path in the repository, wherever the command ran."""
    paths = [Path(os.path.abspath(file)), Path(os.path.realpath(file))]
    folders = [Path.cwd(), *Path.cwd().parents, *paths[0].parents]
    roots = [folder for folder in folders if os.path.exists(folder / ".git")]
    if workspace := os.environ.get("GITHUB_WORKSPACE"):  # A checkout made without git has no .git.
        roots.append(real_path(Path(workspace)))
    inside = (p.relative_to(root) for root in roots for p in paths if p.is_relative_to(root))
    return next((path.as_posix() for path in inside), file)


def _line_of(tool: str, text: str) -> int | None:
    as_json = rf'"(name|operationId)":\s*{re.escape(json_text(tool))}'
    as_yaml = rf"""^[ -]*(name|operationId): +["']?{re.escape(tool)}["']? *$"""
    entry = re.search(as_json, text) or re.search(as_yaml, text, re.MULTILINE)
    return text.count("\n", 0, entry.start()) + 1 if entry else None


def _text_of(file: str) -> str:
    return Path(file).read_text("utf-8", "replace") if os.path.isfile(file) else ""


def _escaped(text: str, special: str) -> str:
    return inert(text).translate({ord(each): f"%{ord(each):02X}" for each in special})
