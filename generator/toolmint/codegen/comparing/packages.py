"""All that differs between two versions of a project's packages."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import product

from toolmint._diff.changes import Change, change_of, judged

from .tools import compare_versions
from .versions import Version


def compare_packages(
    old: Mapping[str, Version], new: Mapping[str, Version], file: str, accepted: Collection[str]
) -> list[Change]:
    """Packages are keyed by their output folder, and are configured in `file`."""
    moves, changes = _moves(old, new), []
    for output in sorted(new.keys() | (old.keys() - moves.values())):
        was = moves.get(output, output)
        if was != output:
            message = f"the package {was} is now {output}"
            moved = change_of("python-name-changed", file, None, (), message)
            changes.append(judged(moved, accepted, subject=was))
        before, after = old.get(was, {}), new.get(output, {})
        found = compare_versions(before, after, accepted, follow_renames=True)
        if max(len(old), len(new)) > 1:  # One source may serve several packages.
            found = [replace(each, message=f"in {output}, {each.message}") for each in found]
        changes += found
    return changes


def _moves(old: Mapping[str, Version], new: Mapping[str, Version]) -> dict[str, str]:
    """Map a new output to the vanished one with which it shares the most tools."""
    pairs = product(sorted(old.keys() - new.keys()), sorted(new.keys() - old.keys()))
    shared = {(was, now): len(old[was].keys() & new[now].keys()) for was, now in pairs}
    moves: dict[str, str] = {}
    for was, now in sorted(shared, key=shared.__getitem__, reverse=True):
        if shared[was, now] and now not in moves and was not in moves.values():
            moves[now] = was
    return moves
