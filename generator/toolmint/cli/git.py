"""Copy the files of a git revision to another folder, and leave the repository as it is."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from toolmint._text import brief

# A hook sets these for the folder that it started in.
_LOCATIONS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"}
_SETTINGS = ["core.splitIndex=false", "core.sparseCheckout=false", "core.fsmonitor="]
_SETTINGS += [f"core.hooksPath={os.devnull}", "submodule.recurse=false"]
_LINK, _SUBMODULE = b"120000", b"160000"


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
        top = Path(_line(folder, "rev-parse", "--show-toplevel")).resolve()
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
