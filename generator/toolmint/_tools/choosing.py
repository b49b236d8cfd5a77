"""Take the arguments that a package leaves out from a tool's schema.

For a call that has none of them, the verdict stays the same. `Schema` refuses any other call.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from toolmint._json import Path
from toolmint._paths import Choice
from toolmint._schema.alternatives import Alternative, Alternatives
from toolmint._schema.keywords import IN_PLACE, LIMITS_OF, Node, map_subschemas
from toolmint._schema.queries import declarations, declared_keys, json_types, required_keys
from toolmint._schema.validators import follow

from .binding import relinked, with_new_root
from .normalising.normalise import reference_to

_ITEMS = {"items", "prefixItems", "contains", "unevaluatedItems"}
_ABOUT_OBJECTS = {"properties", "required", "additionalProperties", "patternProperties"}
_ABOUT_OBJECTS |= {"dependentRequired", "dependentSchemas", *LIMITS_OF["object"]}


def required_but_left_out(root: dict[str, Any], choice: Choice) -> list[str]:
    """The paths of the keys without which some object that is kept could never be sent."""
    return list(dict.fromkeys(_needed(Alternatives(root), [[root]], choice, "")))


def _needed(
    options: Alternatives, choices: Sequence[Sequence[Node]], choice: Choice, start: str
) -> Iterator[str]:
    objects = [] if choice.is_all else _objects(options, choices)
    lacking = [[key for key in _always(each, choice) if choice.leaves_out(key)] for each in objects]
    if objects and all(lacking):
        yield from (start + key for key in min(lacking, key=len))
    usable = [each for each, keys in zip(objects, lacking, strict=True) if not keys]
    for key in declared_keys(node for each in usable for node in each):
        if not choice.leaves_out(key):
            rules = list(filter(None, (declarations(key, each) for each in usable)))
            yield from _needed(options, rules, choice.inside(key), f"{start}{key}.")


def _objects(options: Alternatives, choices: Sequence[Sequence[Node]]) -> list[Alternative]:
    """The forms of an object in this place, or in a list in this place."""
    found = options.of_any(choices)
    seen: set[int] = set()
    for each in found:
        items = [node["items"] for node in each if "items" in node and id(node) not in seen]
        seen.update(map(id, each))
        found += options.of(items) if items else []
    return [
        each
        for each in found
        if "object" in json_types(each) and declared_keys(each) + required_keys(each)
    ]


def _always(alternative: Alternative, choice: Choice) -> list[str]:
    """Its required keys, and those that a key which is kept requires."""
    needs = (pair for node in alternative for pair in node.get("dependentRequired", {}).items())
    implied = [other for key, others in needs if not choice.leaves_out(key) for other in others]
    return [*required_keys(alternative), *implied]


def chosen(root: dict[str, Any], choice: Choice) -> dict[str, Any]:
    return _Pruner(root).schema(choice)


class _Pruner:
    """A definition that a path leads into is copied, since other places may need all of it."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._definitions: dict[str, Node] = dict(root.get("$defs", {}))
        self._copies: dict[tuple[str, Choice, bool], str] = {}
        self._originals: dict[str, str] = {}

    def schema(self, choice: Choice) -> dict[str, Any]:
        top = self._pruned(_without(self._root, {"$defs"}), choice, is_object=True)
        top = top if isinstance(top, dict) else {"not": {}}
        return _renamed(with_new_root(self._root, top, self._definitions), self._originals)

    def _pruned(self, source: Node, choice: Choice, *, is_object: bool = False) -> Node:
        """`is_object` says that no other kind of value comes here."""
        if isinstance(source, bool) or choice.is_all:
            return source
        is_object = is_object or json_types([source]) == ["object"]

        def part(steps: Path, child: Node) -> Node:
            if steps[0] == "properties":
                is_gone = choice.leaves_out(key := str(steps[1]))
                return child if is_gone else self._pruned(child, choice.inside(key))
            if steps[0] in IN_PLACE:
                return self._pruned(child, choice, is_object=is_object)
            return self._pruned(child, choice) if steps[0] in _ITEMS else child

        node = map_subschemas(source, part)
        if "$ref" in node:
            node["$ref"] = self._copy_of(node["$ref"], choice, is_object)
        for name in node.keys() & {"properties", "dependentRequired", "dependentSchemas"}:
            node[name] = {k: v for k, v in node[name].items() if not choice.leaves_out(k)}
        if node.get("dependentRequired") == {}:
            del node["dependentRequired"]
        if choice.only is not None and node.get("additionalProperties") in (True, {}):
            del node["additionalProperties"]  # It would invite what is refused.
        for name in node.keys() & {"default", "examples"}:
            node[name] = choice.kept_of(node[name])
        if any(map(choice.leaves_out, node.get("required", ()))):
            kinds = [] if is_object else [k for k in json_types([node]) if k != "object"]
            node = _without(node, _ABOUT_OBJECTS) | (
                {"type": kinds} if kinds else {"allOf": [False]}
            )
        return self._simplified(node)

    def _copy_of(self, reference: str, choice: Choice, is_object: bool) -> str:
        if (key := (reference, choice, is_object)) not in self._copies:
            target, original = follow(self._root, reference), unquote(reference).rpartition("/")[2]
            name = f"{original.strip('#')}Part"
            while name in self._definitions:
                name += "_"
            self._copies[key], self._definitions[name] = reference_to(name), True
            if reference != "#":
                self._originals[name] = original
            elif isinstance(target, dict):
                target = _without(target, {"$defs", "$schema"})
            self._definitions[name] = self._pruned(target, choice, is_object=is_object)
            if self._definitions[name] == target:
                self._copies[key] = reference
        return self._copies[key]

    def _simplified(self, node: dict[str, Any]) -> Node:
        """Without the parts that no call can meet any more, so that nothing shows them."""
        for name in node.keys() & {"anyOf", "oneOf"}:
            node[name] = [each for each in node[name] if not self._is_false(each)]
            if not node[name]:
                return False
        if self._is_false(node) or any(map(self._is_false, node.get("allOf", ()))):
            return False
        if self._is_false(node.get("if", True)):
            otherwise = [node["else"]] if "else" in node else []
            node = _without(node, {"if", "then", "else"})
            node |= {"allOf": [*node.get("allOf", ()), *otherwise]} if otherwise else {}
        return _without(node, {"not"}) if self._is_false(node.get("not", True)) else node

    def _is_false(self, node: Node) -> bool:
        if isinstance(node, bool):
            return not node
        return "$ref" in node and follow({"$defs": self._definitions}, node["$ref"]) is False


def _without(node: dict[str, Any], keywords: set[str]) -> dict[str, Any]:
    return {name: value for name, value in node.items() if name not in keywords}


def _renamed(schema: dict[str, Any], originals: dict[str, str]) -> dict[str, Any]:
    """A copy takes its original's name if that is no longer used, so that its class keeps it."""
    definitions, names = schema.get("$defs", {}), dict[str, str]()
    for name in definitions:
        original = originals.get(name, name)
        names[name] = name if original in {*definitions, *names.values()} else original
    links = {reference_to(old): reference_to(new) for old, new in names.items()}
    result = relinked(schema, links)
    if definitions:
        result["$defs"] = dict(
            sorted((names[name], each) for name, each in result["$defs"].items())
        )
    return result
