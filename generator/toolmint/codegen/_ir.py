"""The frozen description of a package, from which code is rendered."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

TypeSchema = dict[str, Any]
"""A typing-only schema. `{"$ref": "#/$defs/T3"}` means the declaration whose key is `T3`."""


@dataclass(frozen=True)
class Default:
    value: Any
    needs_parsing: bool
    """The JSON value is not yet of the field's Python type, as with models and tuples."""


@dataclass(frozen=True)
class ClassField:
    name: str
    wire_name: str
    type: TypeSchema
    required: bool
    nullable: bool
    default: Default | None
    doc: str
    is_tag: bool = False
    """A constant with a default, which a model built in Python sends all the same."""
    rules: dict[str, Any] | None = None
    """Checked beside the type."""
    place: str = ""
    """In a description's result, the pointer to the field's schema."""


@dataclass(frozen=True)
class Class:
    key: str
    name: str
    doc: str
    fields: tuple[ClassField, ...]
    closed: bool
    schema_constant: str | None
    """The name of the module's `Schema` that this class checks itself against."""
    base: str = "Model"
    """In a description's result, the key of a class, or nothing."""


@dataclass(frozen=True)
class Alias:
    key: str
    name: str
    doc: str
    type: TypeSchema
    discriminator: str | None


Declaration = Class | Alias


@dataclass(frozen=True)
class Results:
    """The types of an operation's result that its own module declares."""

    declarations: tuple[Declaration, ...]
    imported: Mapping[str, str]
    """The names in `models` of those that it takes from there, by key."""
    aliases: Mapping[str, str]
    """What this module calls them, since a request may have a class of the same name."""
