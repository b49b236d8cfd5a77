"""A project's packages as they were at a git revision."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from toolmint._catalog.discovery import find_files
from toolmint._documents.files import display
from toolmint._problems import Problem, Report
from toolmint._project.config import load_project
from toolmint._project.options import PackageOptions, Project
from toolmint.codegen.comparing.versions import Version, of_package

from .git import GitError, find_commit

P = TypeVar("P", bound=Problem)


class Past:
    """Works on a copy under `scratch`, which must last as long as the tools are in use."""

    def __init__(self, revision: str, folder: Path, scratch: Path) -> None:
        self._revision, self._commit = revision, find_commit(revision, folder)
        self._top, self._folder, self._scratch = (
            self._commit.top,
            folder.resolve(),
            scratch.resolve(),
        )
        if not self._folder.is_relative_to(self._top):
            raise GitError("the project is outside git's working tree", "Check core.worktree.")
        self._part = self._folder.relative_to(self._top)
        # The copy is as deep as the original, so a path with `..` means the same in both.
        self._copy = self._scratch / self._top.relative_to(self._top.anchor)
        self._unfetched = self._commit.copy(self._part, self._copy)
        self._is_whole = self._part == Path()

    def packages(self, report: Report) -> dict[str, Version]:
        own = Report()
        project = self._project(own)
        found = {
            output_name(self._original(output), self._folder): self._version(options, project, own)
            for output, options in project.packages.items()
        }
        report.problems.extend(self._relabelled(each, self._then) for each in own.problems)
        return found

    def in_working_tree(self, problems: Iterable[P]) -> list[P]:
        """Point at where the files are now, and not at the copy."""
        return [self._relabelled(problem, display) for problem in problems]

    def _project(self, report: Report) -> Project:
        file = self._copy / self._part / "pyproject.toml"
        if not os.path.isfile(file):
            message = "it is not in that revision, so every tool counts as new"
            report.at(display(file)).add("passed-over", message, "")
        elif self._is_recorded(file, report):
            own = Report()
            project = load_project(file.parent, own)
            report.problems.extend(each for each in own.problems if each.severity == "error")
            return project
        return Project(file.parent)

    def _version(self, options: PackageOptions, project: Project, report: Report) -> Version:
        sources = [self._in_copy(each) for each in options.sources if isinstance(each, Path)]
        recordings = [*map(self._in_copy, options.recordings)]
        paths = [*sources, *recordings]
        if not self._is_whole and not all(_is_under(each, project.folder) for each in paths):
            self._unfetched, self._is_whole = self._commit.copy(Path(), self._copy), True
        if not all(self._is_recorded(each, report) for each in paths):
            return {}
        files = {each: find_files([each], Report()) for each in paths}
        if not all(self._is_recorded(f.path, report) for each in files.values() for f in each):
            return {}
        for path in (each for each in paths if not files[each]):
            message = "it is not in that revision, so what it holds counts as new"
            report.at(display(path)).add("passed-over", message, "")
        present, own = [each for each in sources if files[each]], Report()
        options = replace(options, sources=present, recordings=[r for r in recordings if files[r]])
        version = of_package(options, project, own) if present else {}
        for problem in (each for each in own.problems if each.severity == "error"):
            if problem.code == "no-tools":
                report.problems.append(replace(problem, severity="warning", remedy=""))
            # Renames and patches may name the tools of a source that is not there.
            elif problem.code != "bad-config" or present == sources:
                report.problems.append(problem)
        return version

    def _in_copy(self, path: Path) -> Path:
        """An absolute path would lead to today's file."""
        if _is_under(path, self._scratch) or not _is_under(path, self._top):
            return path
        return self._copy / path.resolve().relative_to(self._top)

    def _is_recorded(self, path: Path, report: Report) -> bool:
        if not _is_under(path, self._copy):
            message = "it leads outside the repository, so git cannot say what it held"
            remedy = "Keep the file in the repository, and name it by a relative path."
        elif any(_may_reach(path, each, self._copy) for each in self._unfetched):
            message = "it needs a submodule's commit that this clone does not have"
            remedy = "Check the submodule out, with its history."
        else:
            return True
        report.at(display(path)).add("unreadable", message, remedy)
        return False

    def _original(self, path: Path) -> Path:
        if not path.is_relative_to(self._scratch):
            return path
        return self._top.anchor / path.relative_to(self._scratch)

    def _then(self, path: Path) -> str:
        """Spell a path as `git show` takes it."""
        if not path.is_relative_to(self._top):
            return display(path)
        return f"{self._revision}:{path.relative_to(self._top).as_posix()}"

    def _relabelled(self, problem: P, spell: Callable[[Path], str]) -> P:
        copy, file = f"{display(self._copy)}/", Path(os.path.abspath(problem.file))
        label = spell(self._original(file)) if file.is_relative_to(self._scratch) else problem.file
        return replace(
            problem,
            file=label.replace(copy, f"{self._revision}:"),  # It may list several files.
            message=problem.message.replace(copy, f"{self._revision}:"),
            remedy=problem.remedy.replace(str(self._copy), str(self._top)),
        )


def output_name(output: Path, folder: Path) -> str:
    return Path(os.path.relpath(output, folder.resolve())).as_posix()


def _may_reach(source: Path, submodule: Path, root: Path) -> bool:
    """Only the part of a glob before its first wildcard is looked at."""
    parts = Path(os.path.realpath(source)).relative_to(root).parts
    start = root.joinpath(*takewhile(lambda part: not re.search(r"[*?[]", part), parts))
    return start.is_relative_to(submodule) or submodule.is_relative_to(start)


def _is_under(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(folder)
