"""Turn the files, folders and globs that a user names into a list of files."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from toolmint._problems import Report

from .documents import SUFFIXES


@dataclass(frozen=True)
class SourceFile:
    path: Path
    named: bool
    """Named outright, as opposed to found in a folder or by a glob."""


def find_files(sources: Iterable[Path], report: Report) -> list[SourceFile]:
    found: dict[Path, SourceFile] = {}
    for source in sources:
        if os.path.isfile(source):
            found[source.resolve()] = SourceFile(source, named=True)
            continue
        files = _in_folder(source) if os.path.isdir(source) else _matching(source)
        if not files:
            cause = "no JSON or YAML file is there" if os.path.isdir(source) else "no such file"
            report.at(display(source)).add("unreadable", cause, "Check the path.")
        for file in files:
            found.setdefault(file.resolve(), SourceFile(file, named=False))
    return list(found.values())


def display(path: Path) -> str:
    """Spell a path for messages: relative where it is under the working folder."""
    absolute = Path(os.path.abspath(path))
    inside = absolute.is_relative_to(Path.cwd())
    return (absolute.relative_to(Path.cwd()) if inside else absolute).as_posix()


def _in_folder(folder: Path) -> list[Path]:
    return [path for path in _glob(folder, "**/*") if _is_source(path)]


def _matching(pattern: Path) -> list[Path]:
    # The leading folders are taken as they are: the project's path may hold brackets.
    base = next((parent for parent in pattern.parents if os.path.isdir(parent)), Path())
    files = []
    for path in _glob(base, str(pattern.relative_to(base))):
        files += _in_folder(path) if path.is_dir() else [path] if _is_source(path) else []
    return files


def _glob(folder: Path, pattern: str) -> list[Path]:
    """Match as a shell does, leaving out hidden files and folders."""
    return [folder / name for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]


def _is_source(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()
