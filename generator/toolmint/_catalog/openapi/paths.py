"""An operation's path, with a parameter for each of its variables."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from toolmint._text import brief, listing
from toolmint._tools.http_terms import VARIABLE

from .description import Located, unsupported
from .parameters import Argument
from .schemas import Schemas

Repaired = Callable[[str, str], None]
"""Takes a message and a remedy."""

# As RFC 6570, Amazon's API Gateway and Google write a value of several segments.
_SPELLING = re.compile(r"(?P<before>[+*]?)(?P<name>.+?)(?:(?P<after>[+*])|=(?P<template>.*))?")
_CHARACTER_SET = re.compile(r"\[(?:\\.|[^\]\\])*\]")
_OPTIONAL = re.compile(r"(\([^()]*\)|/)[?*]")
_QUERY_TEMPLATE = re.compile(r"\{[?&][^{}]*\}")
_WILDCARDS = {"*": "[^/]+", "**": ".+"}


def placed(
    key: str, found: list[Argument], operation: Located, schemas: Schemas, repaired: Repaired
) -> tuple[str, list[Argument]]:
    """The path as a request has it, and the parameters as they then are."""
    key = _QUERY_TEMPLATE.sub("", key)  # Its variables are declared parameters, or are of no use.
    path, _, query = ("/" + key.partition("#")[0].removeprefix("/")).partition("?")
    in_query = set(VARIABLE.findall(query)) - set(VARIABLE.findall(path))
    found = [
        (
            replace(each, wire=each.wire | {"in": "query"})
            if each.wire["in"] == "path" and each.wire["name"] in in_query
            else each
        )
        for each in found
    ]
    declared = {each.wire["name"]: each for each in found if each.wire["in"] == "path"}
    spellings = {
        text: _SPELLING.fullmatch(text) if text not in declared else None
        for text in VARIABLE.findall(path)
    }
    names = {text: spelt["name"] if spelt else text for text, spelt in spellings.items()}
    spare = [name for name in declared if name not in names.values()]
    lacking = [name for name in names.values() if name not in declared]
    changed: dict[int, Argument] = {}
    if len(spare) == len(lacking) == 1:
        repaired(
            f"the path parameter {brief(spare[0])} was read as {brief(lacking[0])}", "Rename it."
        )
        declared[lacking.pop()] = declared.pop(spare[0])
    elif spare:
        raise unsupported(operation, f"its path has no place for {listing(spare)}")
    for name in dict.fromkeys(lacking):
        message = f"the path's {brief(name)} is not declared, and was read as text"
        repaired(message, "Declare it under parameters.")
        declared[name] = Argument({"type": "string"}, True, {"in": "path", "name": name}, {})
        found = [*found, declared[name]]
    for text, name in names.items():
        changed[id(declared[name])] = _in_path(declared[name], name, spellings[text], schemas)
    fixed = []
    for piece in filter(None, query.split("&")):
        if not VARIABLE.search(piece):
            fixed.append(piece)
        elif argument := _in_query(piece, found):
            wire = argument.wire | {"name": piece.partition("=")[0]}
            changed[id(argument)] = replace(argument, wire=wire)
        else:
            raise unsupported(
                operation, f"no query parameter stands for {brief(piece)} in its path"
            )
    path = VARIABLE.sub(lambda variable: f"{{{names[variable[1]]}}}", path)
    path += f"?{'&'.join(fixed)}" if fixed else ""
    return path, [changed.get(id(each), each) for each in found]


def _in_path(
    argument: Argument, name: str, spelt: re.Match[str] | None, schemas: Schemas
) -> Argument:
    schema: Any = argument.schema
    template = spelt["template"] if spelt else None
    if template and template != "*":  # Any other value would lead to another operation.
        steps = (_WILDCARDS.get(step) or re.escape(step) for step in template.split("/"))
        rule = {"pattern": f"^{'/'.join(steps)}$".replace(r"\-", "-")}
        schema = {"allOf": [schema], **rule} if "pattern" in schema else schema | rule
    patterns = (str(part.get("pattern", "")) for part in schemas.parts([schema]))
    is_marked = bool(spelt and (spelt["before"] or spelt["after"])) or template == "**"
    spans = is_marked or any(map(_needs_segments, patterns))
    wire = argument.wire | {"name": name} | ({"keeps_slashes": True} if spans else {})
    return replace(argument, schema=schema, wire=wire)


def _needs_segments(pattern: str) -> bool:
    """Whether every value has a slash, and none has one that would leave a segment empty."""
    rest, count = _CHARACTER_SET.sub("x", pattern.replace("\\/", "/").replace("[/]", "/")), 1
    while count:
        rest, count = _OPTIONAL.subn("", rest)
    has_empty = "//" in rest or rest.lstrip("^").startswith("/") or rest.rstrip("$").endswith("/")
    return "/" in rest and not has_empty


def _in_query(piece: str, found: list[Argument]) -> Argument | None:
    """The query parameter that fills in `name={variable}`."""
    variable = VARIABLE.fullmatch(piece.partition("=")[2])
    queries = (each for each in found if each.wire["in"] == "query")
    return next((each for each in queries if variable and each.wire["name"] == variable[1]), None)
