"""Infer each tool's output schema from its recorded replies. It holds types and keys, no values."""

import copy
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from genson import SchemaBuilder
from toolmint._documents.files import display
from toolmint._documents.recordings import Line, read_recording
from toolmint._json import Path as JsonPath
from toolmint._json import parsed, structured
from toolmint._problems import Report
from toolmint._schema.keywords import map_subschemas
from toolmint._tools.arguments import OUTPUT_KEYS
from toolmint._tools.entries import Entry, Inferred

from .discovery import find_files

Schema = dict[str, Any]

VALUES = ""
"""Stands for all the keys of a map. No field has this name."""

_LONGEST_NAME = 64
# A dot is taken for a host's or a file's, except in an annotation such as `@odata.context`.
_NAME = re.compile(r"[$@]?[^\W\d][\w-]*( [\w-]+){0,3}|(\w*@odata|@\w+)(\.[A-Za-z]+)+")
_NUMBERED_NAME = re.compile(r"(iso|rfc|ieee|sha|rsa|field)_?\d+", re.IGNORECASE)
_NUMBERED_ID = re.compile(r"\d{4}|[-_ ]\d{3}|-\d|^[A-Z]\d\d")
_PREFIXED_ID = re.compile(r"[a-z]+_(?=[^\W_]{10,}$)([a-z\d]*[A-Z]){4}")
_CODE = re.compile(r"(?=.*\d[A-Z])[A-Z\d]{7,}|(?=.*\d)[a-f\d]{7,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# A reply and a failure may share no key, and still not be a map.
_USUAL_FIELDS = {"id", "name", "type", "status", "error", "message", "result", "data", "text"}


def with_inferred_results(
    entries: list[Entry], sources: Sequence[Path], report: Report
) -> list[Entry]:
    """A recording may also hold the calls of other packages."""
    lines, names = [], {entry.name for entry in entries}
    missing = Report()
    files = find_files(sources, missing)
    remedy = "Check the path. To make the recording, generate the package once without it."
    report.problems.extend(replace(each, remedy=remedy) for each in missing.problems)
    for file in files:
        here = report.at(display(file.path))
        found, _ = read_recording(file.path, here)
        lines += (own := [line for line in found if line["tool"] in names])
        if file.named and found and not own and not report.failed:
            here.add("unused-filter", "it has no call of this package's tools", "Check the path.")
    results = {tool: _typed(each) for tool, each in _replies(lines).items()}
    for entry in entries:
        if entry.name in results and not results[entry.name] and _is_untyped(entry):
            message = f"the recorded replies of {entry.name} leave its result untyped"
            remedy = "Record only replies that are JSON or text, and one that is not null."
            report.at(entry.label).add("skipped", message, remedy)
    return [replace(entry, inferred=results.get(entry.name)) for entry in entries]


def recorded_tools(lines: Iterable[Line], file: Path) -> list[Entry]:
    """The tools that succeeded in a recording, of which only the results are known."""
    source = {"inputSchema": {"type": "object"}}
    return [
        Entry(name, dict(source), display(file), file, inferred=_typed(replies))
        for name, replies in _replies(lines).items()
    ]


def inferred_alike(old: list[Line], new: list[Line]) -> dict[str, list[Inferred | None]]:
    """The types of the tools that succeeded in both. What only one has seen is no difference."""
    before, after = _replies(old), _replies(new)
    results = {}
    for tool in before.keys() & after.keys():
        was, now = _schemas(before[tool], after[tool])
        if was is not None and now is not None:
            was, now = completed(was, now), completed(now, was)
        results[tool] = [Inferred(each, 1) if each else None for each in (was, now)]
    return results


def _is_untyped(entry: Entry) -> bool:
    return not any(entry.body.get(key) is not None for key in OUTPUT_KEYS)


def _replies(lines: Iterable[Line]) -> dict[str, list[Line]]:
    replies: dict[str, list[Line]] = {}
    for line in lines:
        if "error" not in line:
            replies.setdefault(line["tool"], []).append(line)
    return replies


def _typed(replies: list[Line]) -> Inferred | None:
    (schema,) = _schemas(replies)
    return Inferred(schema, len(replies)) if schema else None


def _schemas(*recordings: list[Line]) -> list[dict[str, Any] | None]:
    """One tool's schema in each recording. `None` if a reply, such as an image, had no data."""
    is_list = any(_is_sent_in_parts(line) for replies in recordings for line in replies)
    groups = [[copy.deepcopy(_data(line)) for line in replies] for replies in recordings]
    if is_list:
        groups = [[[it] if isinstance(it, dict) else it for it in group] for group in groups]
    drop_data_keys(groups)
    schemas = []
    for replies, samples in zip(recordings, groups, strict=True):
        builder = SchemaBuilder(schema_uri=None)
        for sample in samples:
            builder.add_object(sample)
        lacks_data = any("rich_result" in line and _data(line) is None for line in replies)
        schemas.append(None if lacks_data else _general(builder.to_schema()))
    return schemas


def _data(line: Line) -> Any:
    rich = line.get("rich_result")
    return structured(rich.get("data"), rich["content"]) if rich else structured(line["result"])


def _is_sent_in_parts(line: Line) -> bool:
    """Whether it is a list that came item by item, so that a list of one looks like an object."""
    rich = line.get("rich_result") or {"data": line["result"], "content": []}
    sent = rich.get("data")
    if sent is None:
        sent = "\n".join(str(it.get("text")) for it in rich["content"] if it.get("type") == "text")
    is_text = isinstance(sent, str)
    return is_text and isinstance(_data(line), list) and not isinstance(parsed(sent), list)


def _general(node: dict[str, Any]) -> dict[str, Any]:
    """Drop what only the samples' accidents say."""
    if node.get("type") == "null":
        return {}
    if VALUES in (fields := node.get("properties", {})):
        values = _general(fields[VALUES]["items"]) if len(fields) == 1 else {}
        return {"type": "object"} | ({"additionalProperties": values} if values else {})
    return map_subschemas(
        node, lambda steps, each: each if _is_null_branch(steps, each) else _general(each)
    )


def _is_null_branch(steps: JsonPath, node: dict[str, Any]) -> bool:
    return steps[0] == "anyOf" and node == {"type": "null"}


def completed(own: Schema, other: Schema) -> Schema:
    """Fill the gaps in one inferred schema from another, so that a comparison passes over them.

    A gap is a value that was only null, an empty list or map, or an absent optional key.
    """
    if not own:
        return other
    theirs = _by_type(other)
    branches = [_branch(each, theirs.get(kind, {})) for kind, each in _by_type(own).items()]
    return branches[0] if len(branches) == 1 else {"anyOf": branches}


def _by_type(node: Schema) -> dict[str, Schema]:
    branches = {}
    for branch in node.get("anyOf", [node]):
        kinds = branch.get("type", [])
        for kind in [kinds] if isinstance(kinds, str) else kinds:
            branches[kind] = branch | {"type": kind}
    return dict(sorted(branches.items()))


def _branch(own: Schema, other: Schema) -> Schema:
    result = dict(own)
    for keyword in ("items", "additionalProperties"):
        if inner := completed(own.get(keyword, {}), other.get(keyword, {})):
            result[keyword] = inner
    ours, theirs = own.get("properties", {}), other.get("properties", {})
    keys = ours.keys() | (theirs.keys() - set(other.get("required", ())))
    if fields := {k: completed(ours.get(k, {}), theirs.get(k, {})) for k in sorted(keys)}:
        result["properties"] = fields
    return result


def drop_data_keys(groups: list[list[Any]]) -> None:
    """Keys that are data, and not the names of fields, must not reach the generated code.

    `groups` has the values of each recording at one place of a tool's replies. It changes in place.
    """
    items = [[item for it in group if isinstance(it, list) for item in it] for group in groups]
    if any(items):
        drop_data_keys(items)
    objects = [[it for it in group if isinstance(it, dict)] for group in groups]
    is_map = any(map(_is_map, objects))
    members: dict[str, list[list[Any]]] = {}
    for number, group in enumerate(objects):
        for each in group:
            kept = (
                {VALUES: [*each.values()]}
                if is_map
                else {key: value for key, value in each.items() if _is_field(key)}
            )
            each.clear()
            each.update(kept)
            for key, value in kept.items():
                members.setdefault(key, [[] for _ in groups])[number].append(value)
    for values in members.values():
        drop_data_keys(values)


def _is_map(objects: list[dict[str, Any]]) -> bool:
    seen = Counter(key for each in objects for key in each)
    fields = sum(map(_is_field, seen))
    if 2 * fields < len(seen) and _USUAL_FIELDS.isdisjoint(seen):
        return True
    shapes = {_shape(value) for each in objects for value in each.values() if value is not None}
    if len(shapes) != 1 or not _USUAL_FIELDS.isdisjoint(seen):
        return False
    stems = {re.sub(r"_\d+$", "", key) for key in seen}
    is_series = len(seen) > len(stems) == 1
    keys_vary = len(seen) > 2 and max(seen.values()) < sum(map(bool, objects))
    return 2 * fields == len(seen) or is_series or keys_vary


def _shape(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset(filter(_is_field, value))
    return float if type(value) is int else type(value)


def _is_field(key: str) -> bool:
    if len(key) > _LONGEST_NAME or not _NAME.fullmatch(key) or _PREFIXED_ID.match(key):
        return False
    rest = _NUMBERED_NAME.sub("name", key)
    return not (_NUMBERED_ID.search(rest) or any(map(_is_random, re.split(r"[\W_]", rest))))


def _is_random(word: str) -> bool:
    """Case and digits change more often in an id than they do between words."""
    pieces = _PIECE.findall(word)
    is_long = len(word) >= 10 or (len(word) >= 6 and sum(map(str.isdigit, pieces)) > 1)
    return bool(_CODE.fullmatch(word)) or (is_long and len(word) < 2.5 * len(pieces))
