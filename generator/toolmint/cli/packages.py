"""Which packages a command works on: configured ones, or one made of the files that it is given."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click
from toolmint._documents.files import display, real_path
from toolmint._problems import Report
from toolmint._project.options import PackageOptions, Project
from toolmint._text import brief, listing

from .terminal import exit_on_errors

package_option = click.option(
    "--package",
    "names",
    multiple=True,
    metavar="NAME",
    help="Only this package of pyproject.toml: its folder's name, or its path.",
)


def configured(
    project: Project, names: Sequence[str], report: Report
) -> Mapping[Path, PackageOptions]:
    """Those with the names, or else all."""
    if not names:
        return project.packages
    exit_on_errors(report, verbose=False)  # A broken entry would only seem to be missing.
    folders = [_folder_of(name, project) for name in names]
    return {folder: project.packages[folder] for folder in folders}


def to_read(
    project: Project, given: PackageOptions, names: Sequence[str], report: Report
) -> Iterator[tuple[str | None, PackageOptions]]:
    """By folder, which the command line's `given` sources do not have."""
    if given.sources and names:
        raise click.UsageError("Give either SOURCES or --package.")
    if given.sources:
        yield None, given
        return
    refuse_without_sources(given.bound, given.credentials)
    if given.flatten:
        raise click.UsageError("--flatten needs SOURCES; otherwise set it in pyproject.toml.")
    if not project.packages and not report.failed:
        raise click.UsageError("Give SOURCES, or add a package with `toolmint init`.")
    for out, options in configured(project, names, report).items():
        yield display(out), options


def refuse_without_sources(bind: Sequence[str], credentials: Sequence[str]) -> None:
    if bind or credentials:
        option, key = ("--bind", "bound") if bind else ("--credential", "credentials")
        raise click.UsageError(f"{option} needs SOURCES; otherwise set {key} in pyproject.toml.")


def _folder_of(name: str, project: Project) -> Path:
    paths = {real_path(start / name) for start in (project.folder, Path.cwd())}
    found = [each for each in project.packages if each in paths]
    found = found or [each for each in project.packages if each.name == name]
    if len(found) == 1:
        return found[0]
    known = listing(map(display, found or project.packages)) or "none"
    cause = "Several packages are" if found else "No package is"
    raise click.UsageError(f"{cause} called {brief(name)}. The configuration has: {known}.")
