"""Sort what a place in a schema allows into the few types that every provider knows."""

from dataclasses import dataclass, field
from typing import Any

from toolmint._json import whole_number
from toolmint._schema.alternatives import Alternative
from toolmint._schema.equality import among
from toolmint._schema.graph import conditional
from toolmint._schema.keywords import JSON_TYPES, TYPE_NAMES, Node
from toolmint._schema.queries import (
    allows_type,
    declarations,
    is_closed,
    item_rules,
    json_types,
    leading_items,
    listed_values,
    named_keys,
    required_keys,
)

Choices = list[list[Node]]
"""A value must pass every schema of at least one of the lists."""

_BARE = {"type", "description", "title"}


@dataclass
class AllowedTypes:
    values: list[Any] = field(default_factory=list)
    scalars: list[tuple[str, Alternative]] = field(default_factory=list)
    arrays: list[Alternative] = field(default_factory=list)
    objects: list[Alternative] = field(default_factory=list)
    takes_null: bool = False
    takes_anything: bool = False
    is_free_form: bool = False
    """No closed schema can describe some of the values."""

    @property
    def takes_strings(self) -> bool:
        kinds = [*(kind for kind, _ in self.scalars), *(TYPE_NAMES[type(v)] for v in self.values)]
        return self.takes_anything or "string" in kinds


def bare_scalar(choices: Choices) -> dict[str, Any] | None:
    """The schema, if it is only a scalar type and its description."""
    node = choices[0][0] if len(choices) == 1 and len(choices[0]) == 1 else None
    if not isinstance(node, dict) or not node.keys() <= _BARE:
        return None
    return node if node.get("type") in ("string", "integer", "number", "boolean") else None


def allowed_types(root: dict[str, Any], alternatives: list[Alternative]) -> AllowedTypes:
    allowed = AllowedTypes()
    for each in alternatives:
        if (values := _fixed_values(each)) is not None:
            allowed.values += [value for value in values if value is not None]
            allowed.takes_null |= any(value is None for value in values)
            allowed.is_free_form |= any(isinstance(value, dict | list) for value in values)
            continue
        kinds = _kinds(each)
        if len(kinds) >= len(JSON_TYPES) - 1:
            allowed.takes_anything = allowed.takes_null = allowed.is_free_form = True
            continue
        for kind in kinds:
            if kind == "null":
                allowed.takes_null = True
            elif kind == "array":
                allowed.arrays.append(each)
            elif kind != "object":
                allowed.scalars.append((kind, each))
            elif is_closed(each) or field_choices(root, [each]):
                allowed.objects.append(each)
            else:
                allowed.is_free_form = True
    allowed.values = list({repr(value): value for value in allowed.values}.values())
    return allowed


def field_choices(root: dict[str, Any], group: list[Alternative]) -> dict[str, Choices]:
    """Each key that the objects name, also under a condition, with the schemas that declare it."""
    found: dict[str, Choices] = {}
    for each in group:
        maybe = [node for node in conditional(root, each) if node not in each]
        nodes = (*each, *maybe)
        needed = [
            key for n in nodes for keys in n.get("dependentRequired", {}).values() for key in keys
        ]
        for key in dict.fromkeys([*named_keys(nodes), *needed]):
            sure = declarations(key, each)
            choices = [sure] if sure else [[rule] for rule in declarations(key, maybe)]
            found.setdefault(key, []).extend(choices)
    return {key: choices or [[]] for key, choices in found.items()}


def item_choices(arrays: list[Alternative]) -> Choices:
    choices: Choices = []
    for each in arrays:
        leading = leading_items(each)
        most = min(node.get("maxItems", leading + 1) for node in each)
        choices += [item_rules(index, each) for index in range(leading + (most > leading))]
    return choices


def object_groups(
    root: dict[str, Any], objects: list[Alternative], is_strict: bool
) -> list[list[Alternative]]:
    """Objects that a call could not tell apart by keys or tags are shown as one."""
    if len(objects) < 2:
        return [objects] if objects else []
    groups: dict[Any, list[Alternative]] = {}
    tags = [tags_of(each) for each in objects]
    common = sorted(set(tags[0]).intersection(*tags))
    for each, own in zip(objects, tags, strict=True):
        # Without strict mode a call need not have all of a form's keys.
        keys = frozenset(field_choices(root, [each]) if is_strict else ())
        groups.setdefault((keys, *(own[key] for key in common)), []).append(each)
    return list(groups.values())


def tags_of(alternative: Alternative) -> dict[str, str]:
    """The required keys that take one fixed string."""
    rules = {key: declarations(key, alternative) for key in required_keys(alternative)}
    fixed = {k: _fixed_values(tuple(r for r in v if isinstance(r, dict))) for k, v in rules.items()}
    return {k: v[0] for k, v in fixed.items() if v and len(v) == 1 and isinstance(v[0], str)}


def _kinds(alternative: Alternative) -> list[str]:
    if any("type" in node for node in alternative):
        return json_types(alternative)
    for kind, keyword in (("object", "properties"), ("array", "items"), ("array", "prefixItems")):
        if any(node.get(keyword) for node in alternative):
            return [kind]
    return json_types(alternative)


def _fixed_values(alternative: Alternative) -> list[Any] | None:
    if not (lists := listed_values(alternative)):
        return None
    shared = lists[0]
    for other in lists[1:]:
        shared = list(filter(among(other), shared))
    kinds = {kind for kind in set(map(_type_of, shared)) if allows_type(alternative, kind)}
    return [value for value in shared if _type_of(value) in kinds]


def _type_of(value: Any) -> str:
    return TYPE_NAMES[type(whole_number(value))]
