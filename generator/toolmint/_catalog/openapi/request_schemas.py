"""A description's schemas as they hold for a request, read as their authors mean them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import Any

from toolmint._documents.files import RemoteReference

from .description import Description, Located
from .schemas import Keys, Schemas, as_base64, holds_bytes
from .subtypes import Family

_ONLY_REQUIRING = {"required", "not", "title", "description"}


class RequestSchemas(Schemas):
    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self._read_only: dict[object, Keys] = {}

    def _left_out(self, located: Located) -> Keys:
        """Its read-only keys, which belong to replies."""
        if located.place not in self._read_only:
            keys = (key for key, rule in self._declared(located) if self._is_read_only(rule))
            self._read_only[located.place] = frozenset(keys)
        return self._read_only[located.place]

    def _reference_without(self, target: Located, keys: Keys) -> str:
        """A base gets one variant for the keys that are read-only only in what includes it."""
        if extra := keys - self._left_out(target) if keys else keys:
            listed = (self._in_force(part).get("required") for part in self._included(target))
            required = {str(key) for each in listed if isinstance(each, list) for key in each}
            extra &= required | {key for key, _ in self._declared(target)}
        return self._reference_to(target, without=extra)

    def _union_of(self, family: Family) -> dict[str, Any]:
        branches = [{"$ref": self._reference_to(each)} for each in family.members]
        return self._tagged({"anyOf": branches}, "anyOf", family)

    def _finished(self, node: dict[str, Any], located: Located) -> dict[str, Any]:
        keyword = "oneOf" if "oneOf" in node else "anyOf"
        if isinstance(node.get(keyword), list) and keyword in located.value:
            key, mapping = self._description.discriminator(located)
            if key and located.at("discriminator", "defaultMapping").value is None:
                members = [self._followed(each) for each in located.at(keyword).elements()]
                node = self._tagged(node, keyword, Family(key, mapping, members))
        if _means_any_of(node.get("oneOf")):
            node = _as_any_of(node)
        return as_base64(node) if holds_bytes(node) else node

    def _tagged(self, node: dict[str, Any], keyword: str, family: Family) -> dict[str, Any]:
        """Each member with its own values of the key. Many a discriminator tells nothing apart."""
        branches, every = [], []
        for branch, member in zip(node[keyword], family.members, strict=True):
            if member.at("type").value not in (None, "object") and "$ref" not in member.value:
                branches.append(branch)
                continue
            own = self._values(member, family.key, frozenset())
            if not (tags := self._tags(member, own, family)):
                return node
            every.append(tags)
            if tags != own:
                name = str(member.path[-1]).rpartition(".")[2]
                title = {"title": name} if "$ref" in branch else {}
                fields = branch.get("properties", {})
                rule = {"allOf": [fields[family.key]]} if family.key in fields else {}
                fields = fields | {family.key: rule | {"enum": tags}}
                branch = title | branch | {"properties": fields}
            branches.append(branch)
        if any(tag in other for one, other in combinations(every, 2) for tag in one):
            return node
        listed = node["required"] if isinstance(node.get("required"), list) else []
        return node | {keyword: branches, "required": [*dict.fromkeys([*listed, family.key])]}

    def _tags(self, member: Located, own: list[Any] | None, family: Family) -> list[Any] | None:
        mapped = [tag for tag, target in family.mapping.items() if target.place == member.place]
        stated = mapped or ([str(member.path[-1])] if self._subtypes.is_named(member) else [])
        return stated if own is None else [tag for tag in own if tag in stated] or own

    def _values(self, schema: Located, key: str, inside: frozenset[object]) -> list[Any] | None:
        """Those that the schema lists for a key, in itself or in all members of its union."""
        rules = (rule for name, rule in self._declared(schema) if name == key)
        nodes = (self._in_force(part) for rule in rules for part in self._included(rule))
        lists = [[it["const"]] if "const" in it else it.get("enum") for it in nodes]
        if known := [each for each in lists if isinstance(each, list)]:
            return [value for value in known[0] if all(value in each for each in known)]
        union = schema.at("oneOf" if "oneOf" in schema.of(dict) else "anyOf")
        if not isinstance(union.value, list) or schema.place in inside:
            return None
        members = map(self._followed, union.elements())
        found = [self._values(each, key, inside | {schema.place}) for each in members]
        return [value for each in found for value in each or ()] if all(found) else None

    def _followed(self, located: Located) -> Located:
        if not isinstance(located.value, dict):
            return located._replace(value={})
        with suppress(RemoteReference):
            target = self._target(located, located.value)
            return target if target and isinstance(target.value, dict) else located
        return located

    def _declared(self, located: Located) -> Iterator[tuple[str, Located]]:
        for part in self._included(located):
            if isinstance(self._in_force(part).get("properties"), dict):
                yield from self._fields(part).members().items()

    def _is_read_only(self, rule: Located) -> bool:
        if not isinstance(rule.value, dict) or rule.value.keys().isdisjoint(
            ("$ref", "allOf", "readOnly")
        ):
            return False
        return any(self._in_force(each).get("readOnly") is True for each in self._included(rule))

    def _included(self, located: Located) -> list[Located]:
        found: dict[int, Located] = {}
        pending = [located]
        for each in pending:
            source = self._in_force(each)
            if isinstance(source, dict) and found.setdefault(id(each.value), each) is each:
                is_list = isinstance(source.get("allOf"), list)
                pending += each.at("allOf").elements() if is_list else []
                with suppress(RemoteReference):
                    pending += filter(None, [self._target(each, source)])
        return list(found.values())


def _means_any_of(branches: Any) -> bool:
    """Vendors write `oneOf` for one of several types, though a value may fit more than one."""
    if not isinstance(branches, list):
        return False
    rules = (each.items() for each in branches if isinstance(each, dict))
    return any(
        name not in _ONLY_REQUIRING and (name, value) != ("type", "object")
        for each in rules
        for name, value in each
    )


def _as_any_of(node: dict[str, Any]) -> dict[str, Any]:
    if "anyOf" not in node:
        return {"anyOf" if name == "oneOf" else name: value for name, value in node.items()}
    rest = {name: value for name, value in node.items() if name != "oneOf"}
    parts = node["allOf"] if isinstance(node.get("allOf"), list) else []
    return rest | {"allOf": [*parts, {"anyOf": node["oneOf"]}]}
