"""Infer each tool's output schema from its recorded replies. It holds types and keys, no values."""

import copy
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

from ..discovery import find_files
from .evidence import completed
from .keys import VALUES, drop_data_keys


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
        found = read_recording(file.path, here)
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
