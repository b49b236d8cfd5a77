"""`toolmint generate`."""

import atexit
import gc
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import click
from toolmint._documents.files import display
from toolmint._problems import Report
from toolmint._project.config import check_output, load_project
from toolmint._project.options import PackageOptions, Project
from toolmint.codegen._building import build_files
from toolmint.codegen._cache import Cache
from toolmint.codegen._output import FileChange, apply, compare

from .packages import configured, package_option
from .terminal import (
    EXIT_FINDINGS,
    bind_option,
    counted,
    credential_option,
    exclude_option,
    exit_on_errors,
    flatten_option,
    include_option,
    print_problems,
    progress_bar,
    say,
)

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@click.argument("sources", nargs=-1, type=click.Path(path_type=Path, readable=False))
@package_option
@click.option("--out", type=click.Path(path_type=Path), help="The package folder for SOURCES.")
@include_option
@exclude_option
@click.option("--prefix", default="", help="Put this before each name that a model sees.")
@flatten_option
@bind_option
@credential_option
@click.option(
    "--recording",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    help="Type the results that have no schema from this recording.",
)
@click.option("--enforce-formats", is_flag=True, help="Make `format` a rule, not a hint.")
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if the output is out of date.")
@click.option("--strict", is_flag=True, help="On a warning, write nothing and exit 1.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
@click.option("--verbose", "-v", is_flag=True, help="List every warning instead of grouping them.")
def generate(
    sources: tuple[Path, ...],
    names: tuple[str, ...],
    out: Path | None,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    prefix: str,
    flatten: bool,
    bind: tuple[str, ...],
    credentials: tuple[str, ...],
    recording: tuple[Path, ...],
    enforce_formats: bool,
    check: bool,
    strict: bool,
    no_cache: bool,
    verbose: bool,
) -> None:
    """Write a Python package from tool lists and OpenAPI descriptions.

    SOURCES are JSON, JSON Lines or YAML files, folders or globs. With none, every package under
    [tool.toolmint] in pyproject.toml is generated.

    \b
    Examples:
      toolmint generate
      toolmint generate --package shop_tools --check
      toolmint generate schemas/shop.json --out shop_tools
    """
    if sources and names:
        raise click.UsageError("Give either SOURCES or --package.")
    if sources and out is None:
        raise click.UsageError("Name the package folder with --out.")
    given = (out, include, exclude, prefix, flatten, bind, credentials, recording, enforce_formats)
    if not sources and any(given):
        raise click.UsageError("These options need SOURCES; otherwise set them in pyproject.toml.")
    report = Report()
    project = load_project(Path.cwd(), report)
    packages = configured(project, names, report)
    if out is not None:
        check_output(out, report)
        options = PackageOptions(
            sources=sources,
            include=include,
            exclude=exclude,
            prefix=prefix,
            flatten=flatten,
            bound=bind,
            credentials=credentials,
            recordings=recording,
            enforce_formats=enforce_formats,
        )
        packages = {out: options}
    elif not packages and not report.failed:
        raise click.UsageError("Give SOURCES and --out, or add a package with `toolmint init`.")
    plans = plan(packages, project, report, use_cache=not no_cache)
    exit_on_errors(report, verbose=verbose)
    print_problems(report.distinct(), verbose=verbose)
    if strict and any(problem.severity == "warning" for problem in report.problems):
        say("Nothing was written, because of --strict and the warnings above.", err=True)
        sys.exit(EXIT_FINDINGS)
    for folder, (files, changes) in plans.items():
        if check:
            _show(changes, project)
            say(_sum_up(files, folder, changes, check=True))
        else:
            say(write(files, folder))
    if check and any(changes for _, changes in plans.values()):
        sys.exit(EXIT_FINDINGS)


def plan(
    packages: Mapping[Path, PackageOptions], project: Project, report: Report, use_cache: bool
) -> dict[Path, tuple[dict[str, str], list[FileChange]]]:
    """Work out every package's changes before any is made."""
    built = {}
    with progress_bar() as progress, _rarely_collecting():
        for out, options in packages.items():
            cache = Cache(out if use_cache else None)
            built[out] = build_files(options, project, report, cache, progress)
            if not report.failed:
                cache.save()
    if report.failed:
        return {}
    return {out: (files, compare(files, out, report)) for out, files in built.items()}


@contextmanager
def _rarely_collecting() -> Iterator[None]:
    """Nearly all that a run allocates lives to its end, so looking for garbage is wasted time."""
    atexit.register(gc.freeze)  # Python would look once more as it exits.
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def write(files: Mapping[str, str], folder: Path) -> str:
    """Return the line that sums it up."""
    report = Report()
    changes = apply(files, folder, report)
    exit_on_errors(report, verbose=False)
    return _sum_up(files, folder, changes, check=False)


def _sum_up(
    files: Mapping[str, str], folder: Path, changes: list[FileChange], *, check: bool
) -> str:
    tool_count = sum("\nDEFINITION = " in code for code in files.values())
    return f"{display(folder)}: {counted(tool_count, 'tool')}, {_summary(changes, check)}"


def _show(changes: list[FileChange], project: Project) -> None:
    for change in changes:
        say(display(change.path), label=f"{change.kind}: ", colour="yellow")
        for line in change.diff() if change.kind == "changed" else ():
            say(line, colour=_DIFF_COLOURS.get(line[:1]))
    if any(change.kind == "changed" and change.has_same_words() for change in changes):
        say("If no schema has changed, another year's black or a formatter laid the files out.")
        if not project.fmt_off:
            say("With ruff, set `fmt-off = true` under [tool.toolmint].")


def _summary(changes: list[FileChange], check: bool) -> str:
    if not changes:
        return "up to date"
    if check:
        return f"{counted(len(changes), 'file')} out of date; run `toolmint generate`"
    actions = Counter("removed" if change.kind == "stale" else "written" for change in changes)
    return ", ".join(f"{counted(count, 'file')} {action}" for action, count in actions.items())
