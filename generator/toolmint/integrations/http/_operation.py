"""The `http` text of a tool's definition, with its defaults filled in."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    place: str
    style: str
    explode: bool
    allow_reserved: bool
    content: str | None


@dataclass(frozen=True, kw_only=True)
class FormField:
    """How one member of a form or a multipart body is written."""

    styled: Parameter | None = None
    type: str | None = None
    is_binary: bool = False


@dataclass(frozen=True, kw_only=True)
class Body:
    type: str
    kind: str
    fields: Mapping[str, FormField]


@dataclass(frozen=True, kw_only=True)
class HttpOperation:
    method: str
    path: str
    fixed_query: str
    parameters: Mapping[str, Parameter]
    """By the name of the argument."""
    body: Body | None
    accept: str | None
    idempotency_header: str | None
    wants_uuid: bool

    def names_in(self, place: str) -> list[str]:
        return [each.name for each in self.parameters.values() if each.place == place]


@lru_cache(maxsize=4096)
def operation_of(text: str) -> HttpOperation:
    given = json.loads(text)
    path, _, fixed_query = given["path"].partition("?")
    parameters = given.get("parameters", {})
    return HttpOperation(
        method=given["method"].upper(),
        path=path,
        fixed_query=fixed_query,
        parameters={name: _parameter(name, each["in"], each) for name, each in parameters.items()},
        body=_body(given["body"]) if "body" in given else None,
        accept=given.get("accept"),
        idempotency_header=given.get("idempotency_header"),
        wants_uuid=given.get("idempotency_format") == "uuid",
    )


def _parameter(argument: str, place: str, given: dict[str, Any]) -> Parameter:
    style = given.get("style", "simple" if place in ("path", "header") else "form")
    return Parameter(
        name=given.get("name", argument),
        place=place,
        style=style,
        explode=given.get("explode", style == "form"),
        allow_reserved=given.get("allowReserved", False),
        content=given.get("content"),
    )


def _body(given: dict[str, Any]) -> Body:
    fields = {name: _field(name, each) for name, each in given.get("fields", {}).items()}
    return Body(type=given["type"], kind=given["as"], fields=fields)


def _field(name: str, given: dict[str, Any]) -> FormField:
    has_style = not given.keys().isdisjoint(("style", "explode", "allowReserved"))
    return FormField(
        styled=_parameter(name, "query", given) if has_style else None,
        type=given.get("type"),
        is_binary=given.get("binary", False),
    )
