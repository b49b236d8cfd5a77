"""Classes and aliases while they are being worked out, before they have names."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..ir import Field, TypeSchema
from ..naming.identifiers import pascal_case, singular


@dataclass(frozen=True)
class Hint:
    """What to call a type: the path to it, of which only as much is used as makes it unique."""

    path: tuple[str, ...]
    is_given: bool = False
    """The last step is a title or a definition's name, and not a property's."""
    owner: str = ""
    """The key of the class whose field leads to the type."""

    def called(self, name: str) -> Self:
        is_class_name = name.isascii() and name.isalnum() and name[0].isupper()
        spelled = name if is_class_name else pascal_case(name)
        return self.ending_in(spelled, is_given=True) if spelled else self

    def ending_in(self, name: str, *, is_given: bool = False) -> Self:
        return replace(self, path=(*self.path[:-1], name), is_given=is_given)

    def item(self) -> Self:
        return self.ending_in(singular(self.path[-1]))

    def part(self, role: str = "") -> Self:
        return self.ending_in(self.path[-1] + role)


@dataclass(eq=False)
class Symbol:
    key: str
    hint: Hint
    doc: str = ""
    fixed_name: str | None = None

    @property
    def reference(self) -> TypeSchema:
        return {"$ref": f"#/$defs/{self.key}"}

    def hint_for(self, key: str) -> Hint:
        return Hint((*self.hint.path, pascal_case(key) or "Value"), owner=self.key)


@dataclass(eq=False)
class ClassSymbol(Symbol):
    fields: list[Field] = field(default_factory=list)
    closed: bool = False
    tags: dict[str, list[str]] = field(default_factory=dict)
    """The required keys that take only fixed strings, with those strings."""
    keys: dict[str, str] = field(default_factory=dict)
    """Wire names to Python names, known before `fields` is complete."""
    schema_constant: str | None = None
    unshown_rules: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By wire name, the rules that a field's annotation leaves out."""
    needs_telling_apart: bool = False
    """It is in a union with no required tag."""


@dataclass(eq=False)
class AliasSymbol(Symbol):
    type: TypeSchema = field(default_factory=dict)
    discriminator: str | None = None


def key_of(schema: TypeSchema) -> str | None:
    reference: str | None = schema.get("$ref")
    return reference and reference.rpartition("/")[2]


def parts_of(schema: TypeSchema) -> list[TypeSchema]:
    """The types directly inside a union, list, tuple or map."""
    held: list[Any] = [schema.get("items"), schema.get("additionalProperties")]
    held += [*schema.get("anyOf", ()), *schema.get("prefixItems", ())]
    return [part for part in held if isinstance(part, dict)]


def keys_used(schema: TypeSchema) -> list[str]:
    key = key_of(schema)
    return [key] if key else [each for part in parts_of(schema) for each in keys_used(part)]
