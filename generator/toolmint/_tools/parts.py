"""Take a tool's entry apart, and make sure that none of its arguments is left behind."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from toolmint._documents import limits
from toolmint._json import Path, pointer
from toolmint._problems import Report
from toolmint._schema.keywords import JSON_TYPES, KEYWORDS, Treatment, type_meaning
from toolmint._text import brief, listing

from .arguments import (
    INPUT_KEYS,
    NEVER_ARGUMENTS,
    OUTPUT_KEYS,
    as_schema,
    declared_one_by_one,
    declares_arguments,
    folded,
    hidden_arguments,
    is_argument_key,
    is_object_schema,
    is_typed,
    may_hold_arguments,
)
from .entries import Entry, with_borrowed

_MOVE_THEM = "Declare the arguments under inputSchema/properties, in the file or with a patch."
_DESCRIPTIONS = ("modeldescription", "descriptionformodel", "desc", "summary")
_SNAKE_HINT = re.compile(r"[a-z]+(_[a-z]+)*_hint")


@dataclass(frozen=True)
class SourceSchema:
    contents: Any
    path: Path
    origins: dict[str, str] = field(default_factory=dict)
    """If it was put together here, where each of its properties stands in the entry."""


@dataclass(frozen=True)
class Parts:
    description: str
    input: SourceSchema
    output: SourceSchema | None
    annotations: dict[str, Any]


def take_apart(entry: Entry, report: Report) -> Parts | None:
    body, borrowed = entry.body, entry.surroundings.borrowed
    if not entry.operation and len(json.dumps(body | borrowed)) > limits.MAX_TOOL_BYTES:
        message = f"the tool is over {limits.MAX_TOOL_BYTES:,} bytes"
        report.add("over-limit", message, "Exclude it, or split it into several tools.")
        return None
    if entry.is_bare_schema:
        parts = Parts("", SourceSchema(body, ()), None, {})
    else:
        arguments, output = _arguments(entry, report), _output(body, report)
        parts = Parts(_description(body, report), arguments, output, _annotations(body, report))
        _check_visibility(entry, report)
        _check_execution(entry, report)
    if isinstance(parts.input.contents, dict):
        _check_inside_schema(parts.input, report)

    def whole(schema: SourceSchema) -> SourceSchema:
        return replace(schema, contents=with_borrowed(schema.contents, borrowed))

    return replace(parts, input=whole(parts.input), output=parts.output and whole(parts.output))


def _description(body: dict[str, Any], report: Report) -> str:
    texts = {folded(key): value for key, value in body.items() if isinstance(value, str)}
    other = next(filter(None, map(texts.get, _DESCRIPTIONS)), "")
    return _member(body, "description", str, report) or other


def _annotations(body: dict[str, Any], report: Report) -> dict[str, Any]:
    """The MCP SDK's `model_dump` spells the hints in snake case."""

    def camel(key: str) -> str:
        return re.sub("_(.)", lambda m: m[1].upper(), key) if _SNAKE_HINT.fullmatch(key) else key

    title = _member(body, "title", str, report)
    given = (
        {} if body.get("annotations") == [] else _member(body, "annotations", dict, report) or {}
    )
    hints = {key if camel(key) in given else camel(key): value for key, value in given.items()}
    return ({"title": title} if title else {}) | hints


def _check_visibility(entry: Entry, report: Report) -> None:
    for key in ("_meta", "meta"):
        match entry.body.get(key):
            case {"ui": {"visibility": list(seen_by)}} if "model" not in seen_by:
                message = "the server means this tool for its own app, yet a model is offered it"
                remedy = f"Unless you call it yourself, add {brief(entry.name)} to exclude."
                report.add("app-only", message, remedy, (key, "ui", "visibility"))


def _check_execution(entry: Entry, report: Report) -> None:
    match entry.body.get("execution"):
        case {"taskSupport": "required"} | {"task_support": "required"}:
            message = "the server runs this tool only as a task, which McpSession cannot start"
            remedy = f"Unless another session runs it, add {brief(entry.name)} to exclude."
            report.add("task-only", message, remedy, ("execution",))


def _member(body: dict[str, Any], key: str, kind: type, report: Report) -> Any:
    value = body.get(key)
    if value is None or isinstance(value, kind):
        return value
    expected = "text" if kind is str else "an object"
    message = f"{key} must be {expected}, not {brief(value)}"
    report.add("bad-tool", message, "Correct or remove it.", (key,))
    return None


def _schemas(body: dict[str, Any], keys: list[str]) -> list[SourceSchema]:
    found = []
    for key in keys:
        value = body.get(key)
        if isinstance(value, dict) and value.keys() == {"json"}:  # Bedrock
            found.append(SourceSchema(value["json"], (key, "json")))
        elif value is not None and (key != "response" or isinstance(value, dict)):
            found.append(SourceSchema(value, (key,)))
    return found


def _conflict(schemas: list[SourceSchema]) -> str | None:
    if all(other.contents == schemas[0].contents for other in schemas):
        return None
    return f"{' and '.join(str(schema.path[0]) for schema in schemas)} hold different schemas"


def _output(body: dict[str, Any], report: Report) -> SourceSchema | None:
    found = _schemas(body, OUTPUT_KEYS)
    if conflict := _conflict(found):
        report.add("untyped-result", f"{conflict}, so the result is not typed", "Keep one of them.")
    return found[0] if found and not conflict else None


def _arguments(entry: Entry, report: Report) -> SourceSchema:
    body, found = entry.body, _schemas(entry.body, INPUT_KEYS)
    if conflict := _conflict(found):
        report.add("bad-tool", conflict, "Keep one of them.")
    given = (
        found[0] if found else SourceSchema({"type": "object", "properties": {}}, ("inputSchema",))
    )
    others = {k: v for k, v in body.items() if k not in INPUT_KEYS and may_hold_arguments(k, v)}
    is_complete = declares_arguments(given.contents) or bool(declared_one_by_one(given.contents))
    readable = [key for key, value in others.items() if is_argument_key(key) and _names_in(value)]
    if not is_complete and len(readable) == 1 and _says_nothing(given.contents):
        given, is_complete = SourceSchema(others.pop(readable[0]), (readable[0],)), False
        if is_object_schema(given.contents):
            message = f"the schema under {brief(readable[0])} was read as the tool's input"
            report.add("repaired-layout", message, "Call it inputSchema.", given.path)
    schema = _put_together(given, entry, report) or given
    is_complete = is_complete and schema is given
    for key, value in others.items():
        if not is_complete:
            message = f"{brief(key)} seems to hold arguments, in a layout that cannot be read"
            report.add("lost-arguments", message, _MOVE_THEM, (key,))
        elif key in readable and (lost := _names_in(value) - _names_in(given.contents)):
            message = f"{brief(key)} declares {listing(sorted(lost))}, which the schema does not"
            report.add("passed-over", message, _MOVE_THEM, (key,))
    if _says_nothing(schema.contents) and not declares_arguments(schema.contents):
        for key in (key for key in body if key not in (*INPUT_KEYS, *NEVER_ARGUMENTS, *others)):
            if hidden_arguments(body[key]):
                message = f"{brief(key)} seems to hold arguments, but the tool is given none"
                report.add("passed-over", message, _MOVE_THEM, (key,))
    if schema is given:
        _check_beside_schema(entry, given, bool(found or others or readable), report)
    return schema


def _says_nothing(schema: Any) -> bool:
    return schema == [] or (
        isinstance(schema, dict) and schema.keys() <= {"type", "properties", "required", "$schema"}
    )


def _names_in(arguments: Any) -> set[str]:
    if (declared := declared_one_by_one(arguments)) is not None:
        return set(declared)
    fields = arguments.get("properties") if is_object_schema(arguments) else None
    return set(fields) if isinstance(fields, dict) else set()


def _put_together(given: SourceSchema, entry: Entry, report: Report) -> SourceSchema | None:
    """The schema of arguments that are given one by one."""
    if (declared := declared_one_by_one(given.contents)) is None:
        return None
    holders = [each for each in (given.contents, entry.body) if isinstance(each, dict)]
    listed = next((h["required"] for h in holders if isinstance(h.get("required"), list)), None)
    marks, is_list = entry.surroundings.marks, isinstance(given.contents, list)
    # A list reads like a signature, and a map like a schema's properties.
    usually_required = "required" not in marks and (is_list or "optional" in marks)
    schema = as_schema(declared, listed, usually_required)
    if declared:
        layout = "list" if is_list else "map"
        rule = (
            "unless it is marked optional"
            if usually_required and listed is None
            else "only where that is said"
        )
        message = f"a {layout} of arguments was read as a schema; each is required {rule}"
        report.add(
            "repaired-layout", message, "To say otherwise, write an inputSchema.", given.path
        )
    origins = {
        pointer([*given.path, "properties", name]): pointer([*given.path, *steps])
        for name, (steps, _) in declared.items()
    }
    return SourceSchema(schema, given.path, origins)


def _check_beside_schema(
    entry: Entry, schema: SourceSchema, is_given: bool, report: Report
) -> None:
    contents = schema.contents if isinstance(schema.contents, dict) else {}
    required, known = entry.body.get("required"), contents.get("required")
    if isinstance(required, list) and required and required != known:
        message = "required is beside the schema, not in it, so it is not enforced"
        report.add("misplaced-argument", message, "Move it into the schema.", ("required",))
    remedy = 'Give it an inputSchema; {"type": "object"} says that it takes none.'
    if contents.keys() == {"$schema"}:
        message = "the schema names only its draft, so the tool has no arguments"
        report.add("no-schema", message, remedy, schema.path)
    elif not is_given and entry.surroundings.may_lack_schemas:
        report.add("no-schema", "no tool in the file has a schema, so none has arguments", remedy)


def _check_inside_schema(schema: SourceSchema, report: Report) -> None:
    contents = schema.contents
    unknown = {
        key: value
        for key, value in contents.items()
        if key not in KEYWORDS and not key.startswith(("x-", "$"))
    }
    has_rules = any(
        KEYWORDS[key].treatment is not Treatment.ADVISORY for key in contents.keys() & KEYWORDS
    )
    misplaced = [
        key
        for key, value in unknown.items()
        if is_typed(value)
        or (isinstance(value, dict) and value and all(map(is_typed, value.values())))
        or (isinstance(value, dict | list) and may_hold_arguments(key, value))
        or not has_rules
        or (isinstance(value, str) and value and type_meaning(value))
    ]
    # An argument may be called like a keyword that takes any value.
    misplaced += [key for key in ("id", "default", "format") if not has_rules and key in contents]
    texts = (key for key in ("title", "description") if contents.get(key) in JSON_TYPES)
    if not has_rules:
        misplaced += texts
    if "type" not in contents and is_typed(contents.get("items")):
        misplaced.append("items")
    if not misplaced:
        return
    if not declares_arguments(contents):
        message = (
            f"the schema declares no properties, but has the unknown keys {listing(misplaced)}"
        )
        report.add("lost-arguments", message, _MOVE_THEM, schema.path)
    elif misplaced := [key for key in misplaced if is_typed(contents[key])]:
        message = f"{listing(misplaced)}: beside properties, not in it, so not shown or checked"
        report.add("misplaced-argument", message, "Move them into properties.", schema.path)
