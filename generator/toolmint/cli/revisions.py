"""A project's packages as they were at a git revision, which is copied to another folder."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from toolmint._catalog.discovery import find_files
from toolmint._documents.files import display, real_path
from toolmint._problems import Problem, Report
from toolmint._project.config import load_project
from toolmint._project.options import PackageOptions, Project
from toolmint._text import brief
from toolmint.codegen._comparing.versions import Version, of_package

P = TypeVar("P", bound=Problem)

# A hook sets these for the folder that it started in.
_LOCATIONS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"}
_SETTINGS = ["core.splitIndex=false", "core.sparseCheckout=false", "core.fsmonitor="]
_SETTINGS += [f"core.hooksPath={os.devnull}", "submodule.recurse=false"]
_LINK, _SUBMODULE = b"120000", b"160000"


class Revision:
    """Works on a copy under `scratch`, which must last as long as the tools are in use."""

    def __init__(self, revision: str, folder: Path, scratch: Path) -> None:
        self._revision, self._commit = revision, find_commit(revision, folder)
        self._top, self._folder, self._scratch = (
            self._commit.top,
            real_path(folder),
            real_path(scratch),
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
        return self._copy / real_path(path).relative_to(self._top)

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
    return Path(os.path.relpath(output, real_path(folder))).as_posix()


def _may_reach(source: Path, submodule: Path, root: Path) -> bool:
    """Only the part of a glob before its first wildcard is looked at."""
    parts = real_path(source).relative_to(root).parts
    start = root.joinpath(*takewhile(lambda part: not re.search(r"[*?[]", part), parts))
    return start.is_relative_to(submodule) or submodule.is_relative_to(start)


def _is_under(path: Path, folder: Path) -> bool:
    return real_path(path).is_relative_to(folder)


class GitError(Exception):
    def __init__(self, message: str, remedy: str = "") -> None:
        self.message, self.remedy = message, remedy


@dataclass(frozen=True)
class Commit:
    top: Path
    """The root of the working tree."""
    id: str

    def copy(self, part: Path, target: Path) -> list[Path]:
        """Write what is under `part` into `target`, which stands for the root.

        Return the submodules that could not be copied. `git archive` would not do: it obeys
        export-ignore and export-subst.
        """
        modes = self._files(part)
        if any(mode == _LINK for mode, _ in modes.values()):  # It may lead anywhere.
            modes = self._files(Path())
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            own = {"GIT_INDEX_FILE": os.path.join(scratch, "index"), "GIT_LFS_SKIP_SMUDGE": "1"}
            _git(self.top, "read-tree", self.id, env=own)
            command = ["checkout-index", "--force", f"--prefix={target.as_posix()}/"]
            _git(self.top, *command, "-z", "--stdin", env=own, given=b"\0".join(modes))
        missing = []
        for name, (mode, commit) in modes.items():
            if mode == _SUBMODULE:
                path = os.fsdecode(name)
                missing += Commit(self.top / path, commit.decode())._copy_whole(target / path)
        return missing

    def _copy_whole(self, target: Path) -> list[Path]:
        try:
            return self.copy(Path(), target) if (self.top / ".git").exists() else [target]
        except GitError:
            return [target]

    def _files(self, part: Path) -> dict[bytes, tuple[bytes, bytes]]:
        """Each path's mode and object."""
        command = ["--literal-pathspecs", "ls-tree", "-r", "-z", self.id, "--", part.as_posix()]
        rows = (row.split(b"\t", 1) for row in _git(self.top, *command).split(b"\0") if row)
        return {name: (head.split()[0], head.split()[2]) for head, name in rows}


def find_commit(revision: str, folder: Path) -> Commit:
    try:
        top = real_path(Path(_line(folder, "rev-parse", "--show-toplevel")))
    except GitError as error:
        remedy = error.remedy or "Run it in a git repository, or compare two files."
        raise GitError(error.message, remedy) from None
    verify = ["rev-parse", "--verify", "--quiet", "--end-of-options"]
    try:
        # In two steps, since a revision such as `:/text` would swallow the suffix.
        found = _line(top, *verify, revision)
        if re.fullmatch("[0-9a-f]+", found):
            return Commit(top, _line(top, *verify, f"{found}^{{commit}}"))
    except GitError:
        pass
    if _line(top, "rev-parse", "--is-shallow-repository") == "true":
        message = f"this clone is shallow, and has no commit {brief(revision)}"
        raise GitError(message, "Fetch it. With actions/checkout, set `fetch-depth: 0`.")
    raise GitError(f"git knows no commit {brief(revision)}", "Check its spelling, or fetch it.")


def _line(folder: Path, *arguments: str) -> str:
    return os.fsdecode(_git(folder, *arguments)).removesuffix("\n")


def _git(
    folder: Path, *arguments: str, env: Mapping[str, str] | None = None, given: bytes = b""
) -> bytes:
    command = ["git", *(part for each in _SETTINGS for part in ("-c", each)), *arguments]
    variables = {name: value for name, value in os.environ.items() if name not in _LOCATIONS}
    try:
        done = subprocess.run(
            command, cwd=folder, env={**variables, **(env or {})}, input=given, capture_output=True
        )
    except OSError as error:
        raise GitError(f"cannot run git: {error.strerror}", "Install git.") from None
    if done.returncode:
        raise GitError(f"git failed: {' '.join(done.stderr.decode(errors='replace').split())}")
    return done.stdout
