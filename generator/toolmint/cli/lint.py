"""`toolmint lint`."""

import sys
from collections import Counter
from collections.abc import Sequence
from fnmatch import filter as matching
from pathlib import Path

import click
from toolmint import _lint
from toolmint._documents.files import display
from toolmint._lint import Package, lint_together
from toolmint._problems import SEVERITIES, Problem, Report, Severity
from toolmint._project.config import load_project
from toolmint._project.options import PackageOptions
from toolmint._views.providers import Provider
from toolmint._views.providers.rules import RULES
from toolmint.codegen._pipeline import load_tools

from .findings import format_option, print_findings
from .packages import refuse_without_sources
from .terminal import (
    EXIT_FINDINGS,
    PATH,
    bind_option,
    counted,
    credential_option,
    exit_on_errors,
    progress_bar,
)

_RETIRED = ["cannot-leave-out"]  # Nothing reports these, but a project may still ignore them.


@click.command()
@click.argument("sources", nargs=-1, type=PATH)
@click.option(
    "--provider", "providers", multiple=True, type=click.Choice([*RULES]), help="Check for it."
)
@click.option("--ignore", multiple=True, metavar="[TOOL:]CODE", help="Silence a rule; globs work.")
@bind_option
@credential_option
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")
@format_option
def lint(
    sources: tuple[Path, ...],
    providers: tuple[Provider, ...],
    ignore: tuple[str, ...],
    bind: tuple[str, ...],
    credentials: tuple[str, ...],
    strict: bool,
    output_format: str,
) -> None:
    """Report what a provider will refuse, or a model will find hard.

    With no SOURCES, the configured packages are checked, each for its own providers, and then
    together.

    \b
    Example:
      toolmint lint schemas/shop.json --provider openai-strict
    """
    if not sources:
        refuse_without_sources(bind, credentials)
    report = Report()
    project = load_project(Path.cwd(), report)
    given = PackageOptions(sources=sources, bound=bind, credentials=credentials)
    packages = {Path(): given} if sources else project.packages
    if not packages and not report.failed:
        raise click.UsageError("Give SOURCES, or add a package with `toolmint init`.")
    findings: list[Problem] = []
    loaded = []
    with progress_bar() as progress:
        for output, options in packages.items():
            own, ignored = Report(options.origin), [*ignore, *options.lint_ignore]
            _check_settings(options.providers, ignored, own)
            modules = load_tools(options, project, own, progress)
            if own.failed:
                report.problems.extend(own.problems)
                continue
            wanted = [each for each in RULES if each in (providers or options.providers)]
            tools = {each.exports.names.shown: each.tool for each in modules}
            _lint.lint([*tools.values()], wanted, own)
            loaded.append(package := Package(display(output), tools, wanted, ignored))
            findings += [
                each for each in own.distinct() if not package.ignores(each.code, each.tool)
            ]
    exit_on_errors(report, verbose=False)
    findings += lint_together(loaded, display(project.folder / "pyproject.toml"))
    counts = Counter(each.severity for each in findings)
    order: list[Severity] = ["notice", "warning", "error"]
    findings.sort(key=lambda each: order.index(each.severity))
    summary = ", ".join(counted(counts[each], each) for each in order[::-1] if each in counts)
    print_findings({"": findings}, output_format, [summary or "no findings"])
    if counts["error"] or (strict and counts["warning"]):
        sys.exit(EXIT_FINDINGS)


def _check_settings(providers: Sequence[str], ignored: Sequence[str], report: Report) -> None:
    for name in (each for each in providers if each not in RULES):
        report.add("bad-config", f"unknown provider {name!r}", f"Use one of: {', '.join(RULES)}.")
    for entry in ignored:
        if not matching([*SEVERITIES, *_RETIRED], entry.rpartition(":")[2]):
            report.add("bad-config", f"{entry!r} names no rule", "Write CODE, or TOOL:CODE.")
