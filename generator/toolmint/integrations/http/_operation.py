"""The `http` of a tool's definition, with its defaults filled in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from toolmint.runtime import http


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    place: str
    style: str
    explode: bool
    allow_reserved: bool
    content: str | None
    keeps_slashes: bool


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
    without_files: str | None
    is_required: bool
    takes_undeclared: bool


@dataclass(frozen=True, kw_only=True)
class HttpOperation:
    method: str
    path: str
    fixed_query: str
    parameters: Mapping[str, Parameter]
    """By the name of the argument."""
    body: Body | None
    accept: str | None
    reply_headers: Sequence[str]
    idempotency_header: str | None

    def names_in(self, place: str) -> list[str]:
        return [each.name for each in self.parameters.values() if each.place == place]


@lru_cache(maxsize=4096)
def operation_of(given: http.Request) -> HttpOperation:
    path, _, fixed_query = given.path.partition("?")
    return HttpOperation(
        method=given.method.upper(),
        path=path,
        fixed_query=fixed_query,
        parameters={name: _parameter(name, each) for name, each in given.parameters.items()},
        body=_body(given.body) if given.body else None,
        accept=given.accept,
        reply_headers=given.reply_headers,
        idempotency_header=given.idempotency_header,
    )


def _parameter(argument: str, given: http.Parameter) -> Parameter:
    style = given.style or ("simple" if given.place in ("path", "header") else "form")
    return Parameter(
        name=argument if given.name is None else given.name,
        place=given.place,
        style=style,
        explode=style == "form" if given.explode is None else given.explode,
        allow_reserved=given.allow_reserved,
        content=given.content,
        keeps_slashes=given.keeps_slashes,
    )


def _body(given: http.Body) -> Body:
    fields = {name: _field(name, each) for name, each in given.fields.items()}
    return Body(
        type=given.type,
        kind=given.kind,
        fields=fields,
        without_files=given.without_files,
        is_required=given.required,
        takes_undeclared=given.takes_undeclared,
    )


def _field(name: str, given: http.Field) -> FormField:
    styled = None
    if (given.style, given.explode, given.allow_reserved) != (None, None, None):
        as_query = http.Parameter(
            "query",
            style=given.style,
            explode=given.explode,
            allow_reserved=bool(given.allow_reserved),
        )
        styled = _parameter(name, as_query)
    return FormField(styled=styled, type=given.type, is_binary=given.binary)
