"""The types of supplied values. They are plain JSON, and one serves every tool that takes it."""

from collections.abc import Iterable
from typing import Any

from toolmint._schema.alternatives import Alternatives
from toolmint._schema.graph import possible
from toolmint._schema.keywords import TYPE_NAMES, Node
from toolmint._schema.queries import (
    declarations,
    item_rules,
    json_types,
    leading_items,
    listed_values,
)

from .literals import literal

Members = list[str] | None
"""Those of a union, as Python source; `None` for any value."""

_PLAIN = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_PLAIN |= {"array": "list[Any]", "object": "dict[str, Any]"}


def members_of(root: dict[str, Any], key: str) -> Members:
    options = Alternatives(root)
    rules = [declarations(key, each) for each in options.of_arguments()]
    maybe = [[rule] for rule in declarations(key, possible(root, [root]))]
    return _members(options, [each for each in rules if each] or maybe or [[]], is_item=False)


def common(types: Iterable[Members]) -> str:
    """What all of them accept. If that is nothing, some tool must refuse the value at run time."""
    known = [each for each in types if each is not None]
    members = list(dict.fromkeys(member for each in known for member in each))
    fitting = [m for m in members if all({m, *_wider(m)} & {*each} for each in known)] or members
    return _spelt([m for m in fitting if not _wider(m) & {*fitting}] if known else None)


def _members(options: Alternatives, choices: list[list[Node]], *, is_item: bool) -> Members:
    members = []
    for each in options.of_any(choices):
        values = next(iter(listed_values(each)), None)
        if values is not None:
            is_text = all(isinstance(value, str) for value in values)
            members += [
                f"Literal[{literal(v)}]" if is_text else _PLAIN[TYPE_NAMES[type(v)]] for v in values
            ]
        elif not any("type" in node for node in each):
            return None
        else:
            members += [_PLAIN[kind] for kind in json_types(each)]
            if members[-1:] == ["list[Any]"] and not is_item and not leading_items(each):
                items = _members(options, [item_rules(0, each)], is_item=True)
                members[-1] = f"list[{_spelt(items)}]"
    return list(dict.fromkeys(members)) or None


def _wider(member: str) -> set[str]:
    if member.startswith(("Literal[", "list[")):
        return {"str" if member[0] == "L" else "list[Any]"} - {member}
    return {"float"} if member == "int" else set()


def _spelt(members: Members) -> str:
    if not members:
        return "Any"
    values = [m.removeprefix("Literal[")[:-1] for m in members if m.startswith("Literal[")]
    others = sorted((m for m in members if not m.startswith("Literal[")), key="None".__eq__)
    return " | ".join([f"Literal[{', '.join(values)}]"] * bool(values) + others)
