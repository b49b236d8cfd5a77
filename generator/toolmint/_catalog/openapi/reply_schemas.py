"""A description's schemas as they hold for a reply, which gets a type and is never refused."""

from contextlib import suppress
from typing import Any

from toolmint._documents.files import RemoteReference
from toolmint._text import brief

from .description import Description, DescriptionError, Located
from .schemas import Keys, Schemas, holds_bytes
from .subtypes import Family


class ReplySchemas(Schemas):
    """A broken reference costs only its own place, and is kept in `faults`."""

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.faults: list[DescriptionError] = []
        self.components = [self._component(*each) for each in description.named_schemas.items()]
        """The references to all of the description's named schemas."""

    def named(self, located: Located, name: str) -> dict[str, Any]:
        """Refer to a schema that stands in place, so that it has one class for all its uses."""
        return {"$ref": self._reference_to(located, name)}

    def _component(self, name: str, located: Located) -> str:
        """One that only points to a file gives its name to the schema there."""
        if located.prose("$ref").partition("#")[0] and len(located.value) == 1:
            with suppress(DescriptionError, RemoteReference):
                reference = self._reference_to(self._description.target(located.at("$ref")), name)
                self._references[located.place, frozenset()] = reference
        return self._reference_to(located, name)

    def _finished(self, node: dict[str, Any], located: Located) -> dict[str, Any]:
        if holds_bytes(node):
            return node | {"type": "string", "format": "binary"}
        return node | self._discriminator(*self._description.discriminator(located))

    def _in_force(self, located: Located) -> Any:
        """Authors mean `nullable` beside a `$ref`, and their servers send null there."""
        source = super()._in_force(located)
        if source is located.value:
            return source
        return source | {k: v for k, v in located.value.items() if k in ("nullable", "x-nullable")}

    def _union_of(self, family: Family) -> dict[str, Any]:
        branches = [{"$ref": self._reference_to(each)} for each in family.members]
        return {"anyOf": branches} | self._discriminator(family.key, family.mapping)

    def _discriminator(self, key: str, tags: dict[str, Located]) -> dict[str, Any]:
        mapping = {tag: self._reference_to(target) for tag, target in tags.items()}
        return {"discriminator": {"propertyName": key, "mapping": mapping}} if key else {}

    def _linked(
        self, node: dict[str, Any], located: Located, without: Keys, is_exact: bool
    ) -> dict[str, Any]:
        try:
            node = super()._linked(node, located, without, is_exact)
        except DescriptionError as fault:
            self.faults.append(fault)
            return {name: value for name, value in node.items() if name != "$ref"}
        if "$ref" in node and node["$ref"] not in self._targets:
            message = f"the remote $ref {brief(node['$ref'], 200)} is not fetched"
            self.faults.append(DescriptionError("left-out", located.at("$ref"), message, ""))
        return node

    def _fields(self, located: Located) -> Located:
        try:
            return super()._fields(located)
        except DescriptionError as fault:
            self.faults.append(fault)
            return located.at("properties")._replace(value={})
