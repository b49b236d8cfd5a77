"""Search a document for tools, whatever envelope holds them.

An object is a tool if it has a name, holds no tools itself, and either declares typed arguments
or stands in a list of tools. What only looks like one is passed over, with a warning.
"""

from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any, NamedTuple

from toolmint._json import Path
from toolmint._schema.keywords import KEYWORDS
from toolmint._text import brief, listing

from . import evidence
from .arguments import (
    NEVER_ARGUMENTS,
    OUTPUT_KEYS,
    declared_one_by_one,
    is_argument_key,
    is_object_schema,
    may_hold_arguments,
)

_A_TOOL = "A tool is an object with a name and an inputSchema."
_IF_A_TOOL = "If it is one, move it into the list of tools, or give it a name and an inputSchema."
_DEFINITIONS_ONLY = {"$schema", "$id", "id", "$comment", "title", "description"}
_SCHEMA_KEYS = ("output", "properties", "$defs", "definitions", "configSchema", "config_schema")
# What else an MCP server lists. They have names and arguments too.
_NOT_TOOLS = ("prompts", "resources", "resourceTemplates", "resource_templates")
# The ranks of an object's members. The tools of the highest are chosen.
_IS_A_TOOL, _HOLDS_TOOLS, _LISTS_TOOLS = 1, 2, 3


class Likelihood(IntEnum):
    UNLIKELY = auto()
    LIKELY = auto()
    """The whole file, or one of a list or a map that has tools."""
    LISTED = auto()
    """Under a key that lists tools."""


class Candidate(NamedTuple):
    body: dict[str, Any]
    path: Path
    key: str | None
    """The name that a map gives it."""
    likelihood: Likelihood
    is_bare_schema: bool = False


class Note(NamedTuple):
    code: str
    message: str
    remedy: str
    path: Path


@dataclass
class Found:
    tools: list[Candidate] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def add(self, other: "Found") -> None:
        self.tools += other.tools
        self.notes += other.notes


class _Position(NamedTuple):
    path: Path
    likelihood: Likelihood
    key: str | None = None
    sibling_keys: frozenset[str] = frozenset()
    """The keys of the tools beside it."""


def find(document: Any) -> Found:
    return _search(document, _Position((), Likelihood.LIKELY))


def _search(value: Any, place: _Position) -> Found:
    if isinstance(value, list):
        return _in_list(value, place)
    if not isinstance(value, dict):
        return _refusal(f"expected a tool or a list of tools, found {brief(value)}", place)
    if isinstance(value.get("openapi", value.get("swagger")), str | float):
        return _note(
            "skipped", "it is an OpenAPI description", "Save it in a file of its own.", place
        )
    if _is_map_of_tools(value, place):
        return _in_map(value, place)
    is_schema = evidence.is_bare_schema(value)
    is_sure = is_schema and evidence.has_json_type(value)
    inside = _in_members({k: v for k, v in value.items() if not (is_sure and k in KEYWORDS)}, place)
    if _is_tool(value, place, holds_tools=bool(inside.tools)):
        return _tool(value, place, inside)
    if inside.tools or any(_lists(key, value, place) for key in value):
        return _envelope(value, place, inside)
    return _bare_schema(value, place) if is_schema else _no_tool(value, place, inside)


def _in_list(items: list[Any], place: _Position) -> Found:
    unwrapped = [item.get("function", item) if isinstance(item, dict) else item for item in items]
    tools = [item for item in unwrapped if _shows_arguments(item) and evidence.is_named(item)]
    likelihood = max(place.likelihood, Likelihood.LIKELY) if tools else place.likelihood
    sibling_keys, found = frozenset(key for tool in tools for key in tool), Found()
    each = [
        _search(it, _Position((*place.path, n), likelihood, None, sibling_keys))
        for n, it in enumerate(items)
    ]
    has_holders = not tools and any(
        len(t.path) > len(place.path) + 2 for it in each for t in it.tools
    )
    for item, result in zip(unwrapped, each, strict=True):
        # Among servers or agents, a name and a description are one more of those.
        is_bare = any(
            t.body is item and not evidence.speaks_of_arguments(item) for t in result.tools
        )
        is_doubtful = has_holders and is_bare and likelihood is not Likelihood.LISTED
        found.add(_passed_over(result.tools) if is_doubtful else result)
    return found


def _is_map_of_tools(value: dict[str, Any], place: _Position) -> bool:
    """Told apart first, since a tool may be called `name`, `schema` or `tools`."""
    members = {key: item for key, item in value.items() if isinstance(item, dict)}
    if not members or evidence.is_named(value) or evidence.has_json_type(value):
        return False
    if any(isinstance(each, dict) for it in value.values() if isinstance(it, list) for each in it):
        return False
    if all(is_object_schema(item) and evidence.is_bare_schema(item) for item in members.values()):
        is_part = any(map(_names_a_schema, value)) or isinstance(value.get("description"), str)
        is_sure = all(
            evidence.has_json_type(it) or it.keys() <= KEYWORDS.keys() for it in members.values()
        )
        return is_sure and not is_part and place.likelihood is not Likelihood.UNLIKELY
    has_tools = any(map(_shows_arguments, members.values()))
    described = [item for item in members.values() if isinstance(item.get("description"), str)]
    if len(members) == 1 and not described and any(map(_is_structure, members)):
        return False
    if place.likelihood is Likelihood.LISTED and isinstance(place.path[-1], str):
        return not evidence.has_arguments(value) and (has_tools or len(described) == len(value))
    return has_tools and not any(
        item.get("name", key) != key
        or evidence.is_bare_schema(item)
        or any(map(evidence.lists_tools, item))
        or not (item in described or _shows_arguments(item) or not item)
        for key, item in members.items()
    )


def _in_map(value: dict[str, Any], place: _Position) -> Found:
    found, likelihood = Found(), max(place.likelihood, Likelihood.LIKELY)
    sibling_keys = frozenset(
        key for item in value.values() if _shows_arguments(item) for key in item
    )
    for key, item in value.items():
        if isinstance(item, dict):
            here = _Position((*place.path, key), likelihood, key, sibling_keys)
            found.add(_search(item or {"name": key}, here))
    own = [each for each in found.tools if len(each.path) == len(place.path) + 1]
    if likelihood is Likelihood.LISTED or any(
        t.is_bare_schema or _shows_arguments(t.body) for t in own
    ):
        return found
    # What declared arguments was an envelope after all, so nothing speaks for its neighbours.
    further = [each for each in found.tools if each not in own]
    return Found(further, found.notes + _passed_over(own).notes)


def _in_members(value: dict[str, Any], place: _Position) -> Found:
    """A key that lists tools wins over what holds some further down, and that over a lone one."""
    ranked: list[tuple[int, Found]] = []
    lookalikes = []
    for key, item in value.items():
        if not isinstance(item, dict | list):
            continue
        lists, path = _lists(key, value, place), (*place.path, key)
        likelihood = (
            Likelihood.LISTED if lists or evidence.is_group(key, item) else Likelihood.UNLIKELY
        )
        found = _search(item, _Position(path, likelihood, place.key if key == "function" else None))
        if key in _NOT_TOOLS:
            found.tools = [
                it for it in found.tools if it.likelihood is Likelihood.LISTED or it.path == path
            ]
        elif _names_a_schema(key):
            found.tools = [each for each in found.tools if not _may_be_an_argument(each)]
        elif not found.tools and isinstance(item, dict) and evidence.is_bare_tool(item):
            lookalikes.append(Candidate(item, path, key, likelihood))
        if lists:
            ranked.append((_LISTS_TOOLS, found))
        elif any(each.path == path for each in found.tools):
            ranked.append((_IS_A_TOOL, found))
        else:
            ranked.append((_HOLDS_TOOLS, found))
    best = max((rank for rank, found in ranked if found.tools), default=0)
    chosen, others = Found(), lookalikes if best == _IS_A_TOOL else []
    for rank, found in ranked:
        if rank == _LISTS_TOOLS or not best or (rank == best and found.tools):
            chosen.add(found)
        else:
            others += found.tools
    taken = [each.body for each in chosen.tools]
    chosen.add(_passed_over([each for each in others if each.body not in taken]))
    return chosen


def _may_be_an_argument(tool: Candidate) -> bool:
    """An argument has a name too, and a type or a schema."""
    if tool.likelihood is Likelihood.LISTED:
        return False
    beyond_schema = {key: value for key, value in tool.body.items() if key != "schema"}
    is_sure = evidence.is_named(tool.body) and evidence.has_arguments(beyond_schema)
    return not is_sure or evidence.has_json_type(tool.body)


def _lists(key: str, holder: dict[str, Any], place: _Position) -> bool:
    item = holder[key]
    if key == "function" and isinstance(item, list):
        return True
    if key == "function":  # Elsewhere it is as likely to be a call.
        is_marked = place.likelihood is Likelihood.LIKELY and holder.get("type") == "function"
        return isinstance(item, dict) and (is_marked or place.likelihood is Likelihood.LISTED)
    is_flags = isinstance(item, dict) and all(isinstance(each, bool) for each in item.values())
    return evidence.lists_tools(key) and isinstance(item, dict | list) and not (is_flags and item)


def _is_tool(value: dict[str, Any], place: _Position, holds_tools: bool) -> bool:
    is_described = evidence.is_named(value) or isinstance(value.get("description"), str)
    has_list = any(_lists(key, value, place) for key in value)
    if evidence.has_arguments(value):
        if place.likelihood is Likelihood.LISTED:
            return True
        if holds_tools:  # To be refused, unless its arguments are plainly a server's settings.
            return is_described and evidence.has_input(value)
        is_known = is_described or place.likelihood is Likelihood.LIKELY
        return is_known and not has_list and not evidence.is_package(value)
    if holds_tools or has_list:
        return False
    if place.likelihood is Likelihood.UNLIKELY:
        return evidence.is_named(value) and _shows_arguments(value)
    if evidence.built_in(value) or ("name" not in value and place.key is None):
        return False
    is_function = value.get("type") == "function" or "annotations" in value
    return (
        place.likelihood is Likelihood.LISTED
        or is_function
        or evidence.takes_nothing(value)
        or evidence.has_only_tool_keys(value, set(place.sibling_keys))
        or any(map(_is_unreadable, value.items()))  # To be refused by its cause.
    )


def _is_unreadable(member: tuple[str, Any]) -> bool:
    key, value = member
    is_readable = is_argument_key(key) and declared_one_by_one(value) is not None
    return may_hold_arguments(key, value) and not is_readable


def _shows_arguments(value: Any) -> bool:
    """Typed ones; or, beside a description, that there are none."""
    if not isinstance(value, dict) or evidence.has_arguments(value):
        return isinstance(value, dict)
    has_none = "description" in value and value.get("parameters") in ({}, [])
    return has_none or evidence.takes_nothing(value)


def _tool(value: dict[str, Any], place: _Position, inside: Found) -> Found:
    found = Found([Candidate(value, place.path, place.key, place.likelihood)])
    nested = [
        each
        for each in inside.tools
        if evidence.has_arguments(each.body) and _is_more_than_a_sample(each, len(place.path))
    ]
    if nested and place.likelihood is not Likelihood.LISTED:
        message = f"it has arguments of its own, but also holds the tools {_names(nested)}"
        found.add(_note("bad-tool", message, "Save only the tools that you mean.", place))
        found.tools += nested
    else:
        found.add(_passed_over(nested))
    return found


def _is_more_than_a_sample(tool: Candidate, depth: int) -> bool:
    """A tool's results and examples may have names and schemas too."""
    is_whole = evidence.is_named(tool.body) and evidence.has_input(tool.body)
    return (
        is_whole or tool.likelihood is Likelihood.LISTED or tool.path[depth] not in NEVER_ARGUMENTS
    )


def _envelope(value: dict[str, Any], place: _Position, inside: Found) -> Found:
    is_wrapper = _lists("function", value, place) if "function" in value else False
    has_own = is_wrapper and any(may_hold_arguments(*each) for each in value.items())
    if inside.tools and (has_own or evidence.has_arguments(value)):
        message = "it holds tools, so its own arguments were not read as a tool's"
        inside.add(_note("passed-over", message, _IF_A_TOOL, place))
    if value.get("nextCursor") or value.get("next_cursor"):
        message = "the list has a nextCursor, so it is only one page of the server's tools"
        inside.add(_note("partial-list", message, "Save every page.", place))
    if place.likelihood is not Likelihood.UNLIKELY and (kind := evidence.built_in_key(value)):
        inside.add(_built_in(kind, place))
    return inside


def _bare_schema(value: dict[str, Any], place: _Position) -> Found:
    if place.likelihood is Likelihood.UNLIKELY:
        return Found()
    if value.keys() - _DEFINITIONS_ONLY in ({"$defs"}, {"definitions"}):
        return _note("skipped", "it holds only definitions, and no tool", "", place)
    return Found([Candidate(value, place.path, place.key, place.likelihood, is_bare_schema=True)])


def _no_tool(value: dict[str, Any], place: _Position, inside: Found) -> Found:
    if place.likelihood is Likelihood.UNLIKELY:
        return inside
    if kind := evidence.built_in(value):
        return _built_in(kind, place)
    if "error" in value and "jsonrpc" in value:
        message = f"the server answered with an error: {brief(value['error'], 200)}"
        return _note("bad-tool", message, "Save a successful tools/list reply.", place)
    if evidence.is_named(value) or place.key is not None:
        name = brief(value.get("name", place.key))
        message = f"{name} has no input schema, and nothing else shows that it is a tool"
        inside.add(_note("passed-over", message, "If it is one, give it an inputSchema.", place))
    elif not inside.notes and (value or not place.path or isinstance(place.path[-1], int)):
        return _refusal(f"expected a tool, found an object with keys {brief(list(value))}", place)
    return inside


def _names_a_schema(key: str) -> bool:
    return is_argument_key(key) or key in (*_SCHEMA_KEYS, *OUTPUT_KEYS)


def _is_structure(key: str) -> bool:
    return _names_a_schema(key) or evidence.lists_tools(key) or key == "function"


def _names(tools: list[Candidate]) -> str:
    return listing([each.body.get("name", each.key or each.path[-1]) for each in tools], 200)


def _passed_over(tools: list[Candidate]) -> Found:
    if not tools:
        return Found()
    message = f"{_names(tools)}: this looks like a tool, but is not where the file keeps its tools"
    return Found(notes=[Note("passed-over", message, _IF_A_TOOL, tools[0].path)])


def _built_in(kind: str, place: _Position) -> Found:
    message = f"{brief(kind)} is the provider's own kind of tool, with no schema"
    return _note("skipped", message, "", place)


def _refusal(message: str, place: _Position) -> Found:
    is_expected = place.likelihood is not Likelihood.UNLIKELY
    return _note("bad-tool", message, _A_TOOL, place) if is_expected else Found()


def _note(code: str, message: str, remedy: str, place: _Position) -> Found:
    return Found(notes=[Note(code, message, remedy, place.path)])
