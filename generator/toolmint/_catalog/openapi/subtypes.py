"""The subtypes of a schema that has a discriminator, where no `oneOf` lists them."""

from contextlib import suppress
from typing import NamedTuple

from toolmint._documents.files import RemoteReference

from .description import Description, DescriptionError, Located


class Family(NamedTuple):
    key: str
    mapping: dict[str, Located]
    members: list[Located]
    """The subtypes, and last the base."""


class Subtypes:
    def __init__(self, description: Description) -> None:
        self._description = description
        named = [
            each for each in description.named_schemas.values() if isinstance(each.value, dict)
        ]
        self._named = {each.place for each in named}
        self._children: dict[object, list[Located]] = {}
        self._parents: dict[object, Located] = {}
        for child in (each for each in named if isinstance(each.value.get("allOf"), list)):
            for part in (it for it in child.at("allOf").elements() if it.prose("$ref")):
                with suppress(DescriptionError, RemoteReference):
                    parent = description.target(part.at("$ref"))
                    self._children.setdefault(parent.place, []).append(child)
                    self._parents.setdefault(child.place, parent)

    def is_named(self, located: Located) -> bool:
        return located.place in self._named

    def of(self, base: Located) -> Family | None:
        """Those that a value of this schema may be. `None` if it is only ever itself."""
        if not isinstance(base.value, dict) or base.value.keys() & {"oneOf", "anyOf"}:
            return None
        if base.place not in self._children and "discriminator" not in base.value:
            return None
        key, mapping = self._discriminator(base)
        found = {base.place: base}
        if "discriminator" in base.value:
            found |= {each.place: each for each in mapping.values()}
        members = list(found.values())
        for each in members:
            children = self._children.get(each.place, ())
            members += [
                it for it in children if found.setdefault(it.place, it) is it and it not in members
            ]
        if not key or len(members) == 1:
            return None
        return Family(key, mapping, [*members[1:], base])

    def _discriminator(self, schema: Located) -> tuple[str, dict[str, Located]]:
        """Its own, or that of the nearest base."""
        line = [schema]
        while "discriminator" not in line[-1].value and line[-1].place in self._parents:
            parent = self._parents[line[-1].place]
            if not isinstance(parent.value, dict) or parent.place in {it.place for it in line}:
                break
            line.append(parent)
        return self._description.discriminator(line[-1])
