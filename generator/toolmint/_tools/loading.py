"""A tool with its schemas in their enforced and shown forms."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from toolmint._documents.files import ProjectFiles
from toolmint._json import Path, pointer
from toolmint._problems import Problem, Report
from toolmint._schema.alternatives import Alternatives
from toolmint._schema.graph import EVERYWHERE, certain, possible, reachable
from toolmint._schema.queries import description_of, named_keys
from toolmint._text import brief
from toolmint._views.shown import shown_form

from .binding import for_callers
from .choosing import chosen, required_but_left_out
from .entries import Entry
from .flattening import flattened_body
from .http import check_wire, warn_of_unbound, with_chosen_places, with_fields_lifted
from .key_trees import SchemaTree, checked
from .normalising.normalise import Enforced, normalise
from .parts import Parts, SourceSchema, take_apart
from .shape import Shape
from .supplied import Supplied
from .uploads import allow_named_files


@dataclass(frozen=True)
class Tool:
    source_name: str
    file: str
    description: str
    has_own_description: bool
    """Otherwise `description` holds at most the rules that were put into words."""
    annotations: dict[str, Any]
    input: Enforced
    input_path: Path
    """Where the input schema is in the tool's entry."""
    shown: dict[str, Any] | None
    output: Enforced | None
    for_callers: Enforced
    """`input` itself, unless the application supplies some arguments."""
    supplied: Supplied
    reserved: tuple[str, ...]
    """Supplied names that the tool does not take. A caller may not send them either."""
    http: dict[str, Any] | None
    """For an operation, how its arguments become a request."""
    inferred_from: int
    """How many recorded replies `output` rests on. Zero if the tool declares it."""
    shape: Shape
    """With only the paths that it has. `input` is shaped by it already."""
    unshaped: Enforced
    """`input` with every argument that a package could choose."""
    shown_bytes: int
    """Roughly, what a model reads of it in every request."""


def load_tool(
    entry: Entry,
    files: ProjectFiles,
    report: Report,
    formats: bool,
    offered: Supplied,
    shape: Shape,
) -> Tool | None:
    """Return the tool, or `None` after reporting errors. It may take only some of `offered`."""
    own = Report(report.file, report.tool)
    if entry.operation and offered.names:
        entry = replace(entry, body=with_fields_lifted(entry.body, offered))
    parts = take_apart(entry, own)
    tool = _loaded(entry, parts, files, own, formats, offered, shape) if parts else None
    problems = [each for each in own.problems if not (tool and _is_left_out(each, tool))]
    origins = {k: (entry.label, v) for k, v in parts.input.origins.items()} if parts else {}
    origins |= entry.operation.origins if entry.operation else {}
    report.problems.extend(_at_origin(problem, origins) for problem in problems)
    return tool


def _is_left_out(problem: Problem, tool: Tool) -> bool:
    """Whether it is a warning about an argument that the tool no longer takes."""
    steps = iter(problem.pointer.removeprefix(pointer(tool.input_path)).split("/"))
    keys = [next(steps, "") for step in steps if step == "properties"]
    is_inline = problem.pointer.startswith(pointer([*tool.input_path, "properties"]))
    if tool.http and keys[:1] == ["body"] and "body" not in tool.unshaped.schema["properties"]:
        keys = keys[1:]
    value = reduce(lambda inner, key: {key: inner}, reversed(keys), dict[str, Any]())
    return is_inline and any(tool.shape.choice.left_out_of(value, lambda key: True))


def _at_origin(problem: Problem, origins: Mapping[str, tuple[str, str]]) -> Problem:
    """Nobody has seen a schema that was put together here, so point at what it was made from."""
    start = problem.pointer
    while start and start not in origins:
        start = start.rpartition("/")[0]
    if not start:
        return problem
    file, place = origins[start]
    return replace(problem, file=file, pointer=place + problem.pointer.removeprefix(start))


def _loaded(
    entry: Entry,
    parts: Parts,
    files: ProjectFiles,
    report: Report,
    formats: bool,
    offered: Supplied,
    shape: Shape,
) -> Tool | None:
    arguments = normalise(parts.input, entry.file, files, report, enforce_formats=formats)
    inferred = None if parts.output else entry.inferred
    declared = None if entry.operation else parts.output  # A reply is typed, but never enforced.
    source = SourceSchema(inferred.schema, ("outputSchema",)) if inferred else declared
    output = _output(source, entry, files, report) if source else None
    if arguments is None:
        return None
    root = arguments.schema
    if not Alternatives(root).of_arguments():
        message = "the schema does not accept an object, and a tool's arguments are one"
        report.add("bad-schema", message, "Make it a property of an object.", parts.input.path)
        return None
    http = entry.body.get("http") if entry.operation else None
    if entry.operation and not check_wire(http, root, report):
        return None
    if http:
        allow_named_files(root, http)
    text = parts.description or description_of(certain(root, [root]))
    if http and shape.flatten:
        nested, (root, http) = root, flattened_body(root, http)
        on_body = "" if root is nested else description_of([nested["properties"]["body"]])
        text = text if on_body in text else f"{text}\n\n{on_body}".strip()
    unshaped = replace(arguments, schema=root)
    known = named_keys(possible(root, [root])) if offered.names else []
    supplied = offered.among(known)
    shape = _checked_shape(shape, root, output, supplied)
    if not _may_leave_out(root, shape, supplied, report):
        return None
    if http and http.get("body", {}).get("takes_undeclared") and "body" not in root["properties"]:
        shape = replace(shape, drop=(*shape.drop, "body"))  # Or a whole body would be one field.
    if not shape.choice.is_all:
        root, http = chosen(root, shape.choice), http and with_chosen_places(http, shape.choice)
    arguments = rest = replace(arguments, schema=root)
    if supplied.names:
        rest = replace(arguments, schema=for_callers(root, supplied.names))
    if http and offered.bound:
        warn_of_unbound(offered.bound, root, http, report)
    if offered.credentials:
        _warn_of_credentials_left(offered.credentials, rest.schema, http, report)
    size = max(len(json.dumps(each)) for each in (parts.input.contents, root))
    shown = shown_form(rest.schema, size)
    text = shape.description or text
    route = f"{http['method']} {http['path']}" if http else ""
    paragraphs = [
        text or route,
        *shown.rules,
        *(note for note in arguments.notes if note not in text),
    ]
    description = "\n\n".join(filter(None, paragraphs))
    return Tool(
        source_name=entry.name,
        file=entry.label,
        description=description,
        has_own_description=bool(text.strip()),
        annotations=parts.annotations,
        input=arguments,
        input_path=parts.input.path,
        shown=shown.schema,
        output=output,
        for_callers=rest,
        supplied=supplied,
        reserved=tuple(name for name in offered.names if name not in known),
        http=http,
        inferred_from=inferred.replies if inferred and output else 0,
        shape=shape,
        unshaped=unshaped,
        shown_bytes=shown.size + len(description),
    )


def _checked_shape(
    shape: Shape, root: dict[str, Any], output: Enforced | None, supplied: Supplied
) -> Shape:
    for setting in ("arguments", "drop"):
        shape = checked(shape, setting, SchemaTree(root, [root]), needs_declaring=True)
    if output and not _is_wrapped_text(output.schema):
        shape = checked(shape, "result", SchemaTree(output.schema, [output.schema]))
    if shape.arguments is None:
        return shape
    return replace(shape, arguments=tuple(dict.fromkeys([*shape.arguments, *supplied.names])))


def _is_wrapped_text(schema: dict[str, Any]) -> bool:
    """As the MCP SDK declares a tool that returns text, which says nothing of the JSON in it."""
    fields = [*schema.get("properties", {}).values()]
    inner = fields[0] if len(fields) == 1 else schema
    return isinstance(inner, dict) and inner.get("type") == "string"


def _may_leave_out(root: dict[str, Any], shape: Shape, supplied: Supplied, report: Report) -> bool:
    own = Report(report.file, report.tool)
    for name in (each for each in supplied.names if each in shape.drop):
        message = f"{brief(name)} is dropped, but the application supplies it"
        own.add("bad-config", message, "Take it out of drop: no model sees it anyway.")
    for path in required_but_left_out(root, shape.choice):
        remedy = "Take it out of drop." if path in shape.drop else "Add it to arguments."
        for misspelt in (k for k, v in shape.misses.get("arguments", {}).items() if v == path):
            remedy = f"In arguments, write it in the place of {brief(misspelt, 200)}."
        own.add("left-out-required", f"{brief(path, 200)} is required, but is left out", remedy)
    report.problems.extend(own.problems)
    return not own.failed


def _warn_of_credentials_left(
    names: tuple[str, ...], rest: dict[str, Any], http: dict[str, Any] | None, report: Report
) -> None:
    """`rest` is what a model fills in. A name may be deep in it, or that of a second parameter."""
    keys = named_keys(reachable(rest, [rest], EVERYWHERE))
    parameters = http.get("parameters", {}) if http else {}
    renamed = {each.get("name"): key for key, each in parameters.items() if key in keys}
    for name in names:
        if name in keys:
            place = "a key inside an argument"
            remedy = "If that is the same credential, remove it with a patch, or exclude the tool."
        elif name in renamed:
            place = f"the argument {brief(renamed[name])}"
            remedy = "If that is the same credential, add it to credentials too."
        else:
            continue
        message = f"{brief(name)} is a credential, but here a model fills it in, as {place}"
        report.add("not-enforced", message, remedy)


def _output(
    source: SourceSchema, entry: Entry, files: ProjectFiles, report: Report
) -> Enforced | None:
    """A broken one costs only the result's type."""
    own = Report(report.file, report.tool)
    output = normalise(source, entry.file, files, own)
    report.problems.extend(map(_as_untyped, own.problems))
    return output


def _as_untyped(problem: Problem) -> Problem:
    if problem.severity != "error":
        return problem
    message = f"{problem.message}, so the result is not typed"
    return replace(problem, severity="warning", code="untyped-result", message=message)
