"""Find where to cut long chains of named schemas, each of which holds all that follow it."""

from collections.abc import Iterator, Mapping
from typing import Any

from toolmint._catalog.openapi.replies import name_in
from toolmint._documents.limits import MAX_CHAIN
from toolmint._schema.keywords import subschemas


def past_the_limit(schemas: Mapping[str, Any]) -> list[str]:
    """The names to leave untyped, so that no chain is longer than `MAX_CHAIN`."""
    lengths: dict[str, int] = {}
    found = []
    pending = [(name, False) for name in sorted(schemas, reverse=True)]
    while pending:
        name, is_ready = pending.pop()
        if name in lengths and not is_ready:
            continue
        held = [each for each in _held(schemas[name]) if each in schemas]
        if not is_ready:
            lengths[name] = 0  # So it counts for nothing where a loop comes back to it.
            pending += [(name, True), *((each, False) for each in held)]
        elif (longest := max((lengths[each] for each in held), default=0)) < MAX_CHAIN:
            lengths[name] = longest + 1
        else:
            found.append(name)
    return found


def _held(schema: Any) -> Iterator[str]:
    """A field only names its class, so a chain ends there."""
    if isinstance(schema, dict):
        if isinstance(schema.get("$ref"), str):
            yield name_in(schema["$ref"])
        for steps, child in subschemas(schema):
            if steps[0] != "properties":
                yield from _held(child)
