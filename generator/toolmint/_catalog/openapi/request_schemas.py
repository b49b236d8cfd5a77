"""A description's schemas as they hold for a request, read as their authors mean them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import Any

from toolmint._documents.files import RemoteReference

from .description import Description, Located
from .schemas import Keys, Schemas, as_base64, holds_bytes
from .subtypes import Family

_OWN_TAG = ("x-ms-discriminator-value", "x-discriminator-value")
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
        """A subtype that no value of the base's enum names is none here. The base has the rest."""
        *subtypes, base = family.members
        listed = self._values(base, family.key, frozenset())
        pairs = [
            (each, tags)
            for each in subtypes
            if (tags := self._tags(each, family)) != listed
            or all(tag in self._stated_tags(each, family)[0] for tag in listed or ())
        ]
        if listed is None:
            is_mapped = base.place in {each.place for each in family.mapping.values()}
            rest = self._tags(base, family) if is_mapped or not family.mapping else None
        else:
            rest = [tag for tag in listed if not any(tag in (tags or ()) for _, tags in pairs)]
        pairs += [(base, rest)] if rest or not pairs else []
        node: dict[str, Any] = {"anyOf": [{"$ref": self._reference_to(each)} for each, _ in pairs]}
        node |= {"nullable": True} if base.at("nullable").value is True else {}
        return self._tagged(node, "anyOf", family.key, pairs)

    def _finished(self, node: dict[str, Any], located: Located) -> dict[str, Any]:
        keyword = "oneOf" if "oneOf" in node else "anyOf"
        if isinstance(node.get(keyword), list) and keyword in located.value:
            key, mapping = self._description.discriminator(located)
            members = [self._followed(each) for each in located.at(keyword).elements()]
            if key and located.at("discriminator", "defaultMapping").value is None:
                family = Family(key, mapping, members)
                node = self._tagged(
                    node, keyword, key, [(it, self._tags(it, family)) for it in members]
                )
            if keyword == "oneOf" and _means_any_of([each.value for each in members]):
                node = _as_any_of(node)
        return as_base64(node) if holds_bytes(node) else node

    def _tagged(
        self,
        node: dict[str, Any],
        keyword: str,
        key: str,
        members: list[tuple[Located, list[Any] | None]],
    ) -> dict[str, Any]:
        """Each member with its own values of the key. Many a discriminator tells nothing apart."""
        branches, every = [], []
        for branch, (member, tags) in zip(node[keyword], members, strict=True):
            if member.at("type").value not in (None, "object") and "$ref" not in member.value:
                branches.append(branch)
                continue
            if not tags or key in self._left_out(member):
                return node
            every.append(tags)
            if tags != self._values(member, key, frozenset()):
                name = str(member.path[-1]).rpartition(".")[2]
                title = {"title": name} if "$ref" in branch else {}
                fields = branch.get("properties", {})
                rule = {"allOf": [fields[key]]} if key in fields else {}
                branch = title | branch | {"properties": fields | {key: rule | {"enum": tags}}}
            branches.append(branch)
        if any(tag in other for one, other in combinations(every, 2) for tag in one):
            return node
        listed = node["required"] if isinstance(node.get("required"), list) else []
        return node | {keyword: branches, "required": [*dict.fromkeys([*listed, key])]}

    def _tags(self, member: Located, family: Family) -> list[Any] | None:
        stated, is_default = self._stated_tags(member, family)
        listed = self._values(member, family.key, frozenset())
        if listed is None:
            return stated
        # A default is one of its values, and not all of them.
        return listed if is_default else [tag for tag in listed if tag in stated] or listed

    def _stated_tags(self, member: Located, family: Family) -> tuple[list[Any], bool]:
        """And whether they come from a default. Its name counts only where nothing else does."""
        rules = [rule for key, rule in self._declared(member) if key == family.key]
        is_number = any(each.at("type").value == "integer" for each in rules)
        mapped = [tag for tag, target in family.mapping.items() if target.place == member.place]
        # One that it inherits is the base's.
        own_rules = (each for each in rules if each.path[: len(member.path)] == member.path)
        sources = (
            [int(tag) if is_number and tag.isdecimal() else tag for tag in mapped],
            [value for key in _OWN_TAG if (value := member.prose(key))],
            [each.value["default"] for each in own_rules if each.prose("default")],
            [str(member.path[-1])] if self._subtypes.is_named(member) and not is_number else [],
        )
        stated: list[Any] = next(filter(None, sources), [])
        return stated, stated is sources[2]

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
        # Authors mean it beside a `$ref` too.
        return any(each.value.get("readOnly") is True for each in self._included(rule))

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


def _means_any_of(branches: list[Any]) -> bool:
    """Vendors write `oneOf` for one of several types, though a value may fit more than one."""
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
