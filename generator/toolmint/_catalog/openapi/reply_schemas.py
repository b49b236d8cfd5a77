"""A description's schemas as they hold for a reply, which gets a type and is never refused."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from toolmint._documents.files import RemoteReference
from toolmint._text import brief

from .description import Description, DescriptionError, Located
from .schemas import Schemas, holds_bytes


class ReplySchemas(Schemas):
    """A broken reference costs only its own place, and is kept in `faults`."""

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.faults: list[DescriptionError] = []
        self.components = [self._component(*each) for each in description.named_schemas().items()]
        """The references to all of the description's named schemas."""

    def named(self, located: Located, name: str) -> dict[str, Any]:
        """Refer to a schema that stands in place, so that it has one class for all its uses."""
        return {"$ref": self._reference_to(located, name)}

    def _component(self, name: str, located: Located) -> str:
        """One that only points to a file gives its name to the schema there."""
        if located.prose("$ref").partition("#")[0] and len(located.value) == 1:
            with suppress(DescriptionError, RemoteReference):
                reference = self._reference_to(self._description.target(located.at("$ref")), name)
                self._references[located.file, located.path] = reference
        return self._reference_to(located, name)

    def _finished(self, node: dict[str, Any], located: Located) -> dict[str, Any]:
        if holds_bytes(node):
            return node | {"type": "string", "format": "binary"}
        key, tags = self._description.discriminator(located)
        mapping = {tag: self._reference_to(target) for tag, target in tags.items()}
        return node | {"discriminator": {"propertyName": key, "mapping": mapping}} if key else node

    def _in_force(self, located: Located) -> Any:
        """Authors mean `nullable` beside a `$ref`, and their servers send null there."""
        source = super()._in_force(located)
        if source is located.value:
            return source
        return source | {k: v for k, v in located.value.items() if k in ("nullable", "x-nullable")}

    def _read_only_keys(self, located: Located) -> Iterator[str]:
        return iter(())

    def _link(self, located: Located, source: dict[str, Any]) -> str | None:
        try:
            reference = super()._link(located, source)
        except DescriptionError as fault:
            self.faults.append(fault)
            return None
        if reference and reference not in self._targets:
            message = f"the remote $ref {brief(reference, 200)} is not fetched"
            self.faults.append(DescriptionError("left-out", located.at("$ref"), message, ""))
        return reference
