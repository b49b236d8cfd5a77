"""Take the tools out of a document's envelope, each as an entry that stands alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from jsonpointer import JsonPointerException, resolve_pointer
from toolmint._json import copy_json, pointer
from toolmint._problems import Problem, Report
from toolmint._schema.keywords import subschemas
from toolmint._text import brief

from . import evidence
from .arguments import OUTPUT_KEYS, flags_apply_to, flags_in, folded, is_argument_key
from .finder import Candidate, find


@dataclass(frozen=True)
class NamedSchema:
    """One that replies refer to. A description's tools share these, so no entry holds them."""

    schema: Any
    origin: object
    """The same for one place in one file. `None` if the description is in memory."""


@dataclass(frozen=True)
class OperationInfo:
    """What else is known of a tool that an OpenAPI description gave."""

    tags: Sequence[str]
    problems: Sequence[Problem]
    """They are reported only if the tool is chosen."""
    origins: Mapping[str, tuple[str, str]]
    """For a pointer into the entry, the file and the pointer that the part there came from."""
    named: Mapping[str, NamedSchema] = field(repr=False)
    """What `#/$defs/NAME` means in the entry's output schema."""
    corrected: Mapping[str, Any] = field(default_factory=dict)
    """Those that the tool's patches changed or added."""


@dataclass(frozen=True)
class Surroundings:
    """What the rest of its file tells of a tool."""

    borrowed: dict[str, Any] = field(default_factory=dict)
    """The definitions that it refers to, by reference."""
    marks: tuple[str, ...] = ()
    """Which of `optional` and `required` the file puts on arguments that it gives one by one."""
    may_lack_schemas: bool = False
    """No tool of the file says what it takes, and their format does not make that mean nothing."""


@dataclass(frozen=True)
class Inferred:
    """The output schema that a tool's recorded replies show."""

    schema: dict[str, Any]
    replies: int


@dataclass(frozen=True)
class Entry:
    """One tool, as its source wrote it."""

    name: str
    body: dict[str, Any]
    label: str
    file: Path | None
    is_bare_schema: bool = False
    operation: OperationInfo | None = None
    surroundings: Surroundings = field(default_factory=Surroundings)
    inferred: Inferred | None = None

    @property
    def tags(self) -> Sequence[str]:
        return self.operation.tags if self.operation else ()

    @property
    def is_left_out(self) -> bool:
        return self.operation is not None and not self.body


def find_entries(documents: list[Any], file: Path | None, report: Report) -> list[Entry]:
    document = documents[0] if len(documents) == 1 else documents
    found = find(document)
    for note in found.notes:
        report.add(*note)
    bodies = [each.body for each in found.tools if not each.is_bare_schema]
    marks = tuple(sorted({flag for body in bodies for flag in flags_in(body)}))
    is_silent = not any(map(evidence.speaks_of_arguments, bodies))
    entries = []
    for each in found.tools:
        if name := _name_of(each, file, report):
            keys = [key for key in each.body if is_argument_key(key) or key in OUTPUT_KEYS]
            schemas = [each.body] if each.is_bare_schema else [each.body[key] for key in keys]
            surroundings = Surroundings(
                borrowed_by(schemas, [*_around(document, each)][::-1]),
                marks if any(map(flags_apply_to, each.body.items())) else (),
                is_silent and not _is_function(document, each),
            )
            entry = Entry(
                name, each.body, report.file, file, each.is_bare_schema, None, surroundings
            )
            entries.append(entry)
    return entries


def _name_of(tool: Candidate, file: Path | None, report: Report) -> str | None:
    if tool.is_bare_schema:
        stem = file and file.name.split(".schema.")[0].removesuffix(file.suffix)
        names = [tool.key, tool.body.get("title"), None if tool.path else stem]
        message, remedy = "a bare schema has no name", "Give it a title."
    else:
        names = [tool.body.get("name", tool.key)]
        found = "no name" if names[0] is None else f"the name {brief(names[0])}"
        message, remedy = f"a tool has {found}", "Give it a name, as text."
    for name in names:
        if isinstance(name, str) and name.strip():
            return name
    report.add("bad-tool", message, remedy, tool.path)
    return None


def _around(document: Any, tool: Candidate) -> Iterator[Any]:
    yield (value := document)
    for step in tool.path:
        yield (value := value[step])


def _is_function(document: Any, tool: Candidate) -> bool:
    """Providers let a function that takes no arguments leave its schema out."""
    holders = [folded(step) for step in tool.path if isinstance(step, str)][-1:]
    if tool.body.get("type") == "function" or holders in (["function"], ["functiondeclarations"]):
        return True
    # A manifest lists `functions` too, and keeps their arguments elsewhere.
    around = [each for each in _around(document, tool) if isinstance(each, dict)][:-1]
    return holders == ["functions"] and all(map(_is_request, around))


def _is_request(holder: dict[str, Any]) -> bool:
    return "messages" in holder or holder.keys() <= {"model", "functions", "function_call"}


def borrowed_by(schemas: Sequence[Any], around: Sequence[Any]) -> dict[str, Any]:
    """What the references that lead nowhere in their schema lead to, in the objects around it."""
    found: dict[str, Any] = {}
    pending = [node["$ref"] for schema in schemas for node in _dangling(schema)]
    for reference in pending:
        targets = (_target(holder, reference) for holder in around)
        target = next((each for each in targets if isinstance(each, dict | bool)), None)
        if reference not in found and target is not None:
            found[reference] = target
            pending += [node["$ref"] for node in _referring(target)]
    return found


def with_borrowed(schema: Any, borrowed: Mapping[str, Any]) -> Any:
    """A copy that has them in its own `$defs`."""
    if (
        not borrowed
        or not isinstance(schema, dict)
        or not isinstance(schema.get("$defs", {}), dict)
    ):
        return schema
    whole, names = copy_json(schema), dict[str, str]()
    pending = list(_dangling(whole))
    for node in pending:
        if (reference := node["$ref"]) not in borrowed:
            continue
        if reference not in names:
            definitions, name = whole.setdefault("$defs", {}), unquote(reference).rpartition("/")[2]
            while name in definitions:
                name += "_"
            names[reference], definitions[name] = name, copy_json(borrowed[reference])
            pending += _referring(definitions[name])
        node["$ref"] = "#/$defs" + quote(pointer([names[reference]]))
    return whole


def _dangling(schema: Any) -> Iterator[dict[str, Any]]:
    return (node for node in _referring(schema) if _target(schema, node["$ref"]) is None)


def _referring(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        if isinstance(schema.get("$ref"), str) and schema["$ref"].startswith("#/"):
            yield schema
        for _, child in subschemas(schema):
            if not (isinstance(child, dict) and "$id" in child):  # That is its own root.
                yield from _referring(child)


def _target(root: Any, reference: str) -> Any:
    try:
        return resolve_pointer(root, unquote(reference[1:]))
    except (JsonPointerException, TypeError):
        return None
