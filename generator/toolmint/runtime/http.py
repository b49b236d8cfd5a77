"""For generated code only: how the arguments of an OpenAPI operation become a request."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

__all__ = ["Body", "Field", "Parameter", "Request"]


@dataclass(frozen=True)
class Parameter:
    """Where an argument goes. What is left as `None` is as OpenAPI has it by default."""

    place: Literal["path", "query", "header", "cookie", "body"]
    _: KW_ONLY
    name: str | None = None
    """Its name in the request, if that is not the argument's."""
    style: str | None = None
    explode: bool | None = None
    allow_reserved: bool = False
    content: str | None = None
    """The media type in which the value is written, in place of a style."""
    keeps_slashes: bool = False
    """Whether a value in the path may span several segments."""


@dataclass(frozen=True, kw_only=True)
class Field:
    """How one member of a form or of a multipart body is written."""

    type: str | None = None
    binary: bool = False
    style: str | None = None
    explode: bool | None = None
    allow_reserved: bool | None = None


@dataclass(frozen=True)
class Body:
    """How the argument `body` is written, or the arguments whose place is the body."""

    type: str
    kind: Literal["json", "form", "multipart", "text", "binary"]
    _: KW_ONLY
    fields: Mapping[str, Field] = field(default_factory=dict)
    types: Sequence[str] = ()
    """Those that a call may choose from, for a body that is one file."""
    without_files: str | None = None
    """The media type in which a multipart body is sent if a call has no file."""
    required: bool = False
    """Whether it is sent, as an empty object, even if a call has none of its fields."""
    takes_undeclared: bool = False
    """Whether an argument that has no place is one of its fields too."""


@dataclass(frozen=True, eq=False)
class Request:
    """An operation's method and path, and the place of each argument, by its name."""

    method: str
    path: str
    _: KW_ONLY
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    body: Body | None = None
    accept: str | None = None
    reply_headers: Sequence[str] = ()
    """Those that are part of the answer, and that a model is told of."""
    idempotency_header: str | None = None
    idempotency_format: Literal["uuid"] | None = None
