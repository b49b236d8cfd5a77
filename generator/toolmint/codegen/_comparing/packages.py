"""All that differs between two versions of a project's packages, or of one package's tools."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import product

from toolmint._diff.changes import Change, change_of, judged, tool_changes
from toolmint._diff.contracts import Contract
from toolmint._json import Path, pointer
from toolmint._text import brief
from toolmint._tools.supplied import Supplied

from .._jobs import ToolModule
from .._naming import MODELS
from .results import Types, result_changes
from .versions import ToolVersion, Version

_ARGUMENTS = ("inputSchema", "properties")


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


def compare_versions(
    old: Version, new: Version, accepted: Collection[str], *, follow_renames: bool = False
) -> list[Change]:
    """With `follow_renames`, a tool that keeps its name for a model may change its source name."""
    earlier = {name: old[name] for name in old.keys() & new.keys()}
    if follow_renames:
        lost = {tool.names.shown: tool for name, tool in old.items() if name not in new}
        fresh = {name: tool.names.shown for name, tool in new.items() if name not in old}
        earlier |= {name: lost[shown] for name, shown in fresh.items() if shown in lost}
    kept = {tool.names.source for tool in earlier.values()}
    offered = {pair for tool in old.values() for pair in _roles(tool.offered).items()}
    changes = []
    for name in sorted(new.keys() | (old.keys() - kept)):
        if name not in new:
            changes += tool_changes(Contract(), None, old[name].entries[0].label, name)
        elif name in earlier:
            changes += _between(earlier[name], new[name])
        else:
            changes += tool_changes(None, Contract(), new[name].entries[0].label, name)
            # The toolkit needs a value for it, even from callers who never use this tool.
            needed = [pair for pair in _roles(new[name].supplied).items() if pair not in offered]
            changes += [_now_supplied(new[name], *pair) for pair in needed if old]
    changes += _of_models(old, new)
    return [judged(change, accepted, subject=MODELS) for change in changes]


def _of_models(old: Version, new: Version) -> list[Change]:
    both = [next((tool.results for tool in each.values()), None) for each in (old, new)]
    types = [Types(each.symbols, {}, each.names) for each in both if each]
    return result_changes(types[0], types[1], file="", tool=None) if len(types) == 2 else []


def _between(old: ToolVersion, new: ToolVersion) -> list[Change]:
    changes = list(_renamed(old, new))
    if old.is_plainly(new):
        return changes
    before, after = old.contract, new.contract
    found = tool_changes(before, after, new.entries[0].label, new.names.source)
    if before.tool is None or after.tool is None:
        return changes + found
    found = _with_binding(old, new, found)
    was, now = (
        (each.contract.schemas_text, each.supplied, repr(each.result)) for each in (old, new)
    )
    if was != now:
        from .._pipeline import typed_module  # Their imports are slow.
        from .type_names import changed_names

        # Both get the same names, so that a renamed tool is not reported again for each class.
        modules = typed_module(before.tool, new.names, old.result), typed_module(
            after.tool, new.names, new.result
        )
        for path, message in changed_names(*modules, found):
            found.append(_change("python-name-changed", new, path, message))
        found += _of_own_results(old, new, modules)
    return changes + list(dict.fromkeys(found))


def _of_own_results(
    old: ToolVersion, new: ToolVersion, modules: tuple[ToolModule, ToolModule]
) -> list[Change]:
    types = []
    for tool, module in zip((old, new), modules, strict=True):
        if tool.results and tool.result and module.results:
            own = {each.key: each.name for each in module.results.declarations}
            symbols = {**tool.results.symbols, **tool.result.symbols}
            types.append(Types(symbols, tool.results.names, own))
    if len(types) == 2:
        return result_changes(types[0], types[1], file=new.entries[0].label, tool=new.names.source)
    if old.result:
        return [_change("result-removed", new, ("outputSchema",), "the result is no longer typed")]
    if new.result:
        return [_change("result-added", new, ("outputSchema",), "the result is now typed")]
    return []


def _renamed(old: ToolVersion, new: ToolVersion) -> Iterator[Change]:
    was, now = old.names, new.names
    if was.source != now.source:
        message = f"a session was sent {brief(was.source)}, and is now sent {brief(now.source)}"
        yield _change("request-changed", new, ("name",), message)
    if was.shown != now.shown:
        message = f"a model called it {brief(was.shown)}, and must now call it {brief(now.shown)}"
        yield _change("tool-renamed", new, (), message)
    if was.python != now.python:
        message = f"the module, toolkit attribute and handler {was.python} are now {now.python}"
        if was.class_stem != now.class_stem:
            message += f", and classes such as {was.class_stem}Args are now {now.class_stem}Args"
        yield _change("python-name-changed", new, (), message)


def _with_binding(old: ToolVersion, new: ToolVersion, found: list[Change]) -> list[Change]:
    """A change to an argument that the application supplies breaks no model's call."""
    removed = {each.pointer for each in found if each.code == "field-removed"}
    changes = []
    was, now = _roles(old.supplied), _roles(new.supplied)
    for key in sorted({*was, *now}):
        place = pointer(path := (*_ARGUMENTS, key))
        if key not in was:
            changes.append(_now_supplied(new, key, now[key]))
        elif was[key] != now.get(key) and place not in removed:
            role = now.get(key, "a model's to choose")
            message = f"it was {was[key]}, and is now {role}"
            changes.append(_change("bound-changed", new, path, message))
    places = tuple(f"{pointer((*_ARGUMENTS, key))}/" for key in now)
    for each in found:
        is_bound = each.category == "calls" and f"{each.pointer}/".startswith(places)
        changes.append(replace(each, category="python") if is_bound else each)
    return changes


def _roles(supplied: Supplied) -> dict[str, str]:
    """What each argument is, in the words of a message."""
    bound = dict.fromkeys(supplied.bound, "bound")
    return bound | dict.fromkeys(supplied.credentials, "a credential")


def _now_supplied(tool: ToolVersion, key: str, role: str) -> Change:
    message = f"it is now {role}: the application must supply it, and a call may not"
    return _change("bound-changed", tool, (*_ARGUMENTS, key), message)


def _change(code: str, tool: ToolVersion, path: Path, message: str) -> Change:
    return change_of(code, tool.entries[0].label, tool.names.source, path, message)
