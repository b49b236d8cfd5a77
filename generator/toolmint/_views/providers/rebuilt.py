"""The view for a provider that takes only a subset of JSON Schema, built anew place by place.

Each place gets its schema and, in the same pass, the reader that turns a value there back.
"""

from typing import Any, NamedTuple

from toolmint._json import Path, Unreadable, dotted, json_text
from toolmint._schema.alternatives import Alternative, Alternatives
from toolmint._schema.budget import one_budget
from toolmint._schema.keywords import COMBINATORS, is_rule
from toolmint._schema.queries import always_required, description_of, required_keys
from toolmint._schema.validators import Validators, follow
from toolmint._text import listing

from .allowed_types import (
    AllowedTypes,
    Choices,
    allowed_types,
    bare_scalar,
    field_choices,
    item_choices,
    object_groups,
    tags_of,
)
from .leaf_schemas import (
    LeafSchemas,
    Shown,
    gemini_adapter_union,
    is_beyond_gemini,
    openapi_union,
    strict_union,
)
from .notes import Loss, annotated, noted, rule_note, safe_names
from .readers import Judge, ObjectReader, Reader
from .rules import Rules, Subset

_ADVICE = ("default", "examples", "deprecated")
_CONTENTS = {"properties", "items", "prefixItems"}
_OVERFLOW = "additional_properties"


class TooLarge(Exception):
    pass


class _Location(NamedTuple):
    path: Path
    outer: dict[frozenset[int], tuple[Path, Reader]]
    """The containers that this place is inside, by the identity of their schemas."""
    is_filled: bool = False
    """Null stands for a missing key here."""

    def inside(self, step: str | int, is_filled: bool = False) -> "_Location":
        return _Location((*self.path, step), self.outer, is_filled)


class _Built(NamedTuple):
    schema: Shown
    reader: Reader
    null: dict[str, None] | None = None
    """What a model writes to send null, where a bare one leaves the key out."""


class Rebuilt:
    """With `for_sdk`, references are kept where they can be, and LangChain's quirks are ignored."""

    def __init__(
        self, root: dict[str, Any], rules: Rules, *, for_sdk: bool, depth: int, places: int
    ) -> None:
        assert rules.subset is not None
        self.losses: list[Loss] = []
        self.spells_null = False
        self._root, self._rules, self._for_sdk = root, rules, for_sdk
        self._subset: Subset = rules.subset
        self._depth, self._places_left = depth, places
        self._alternatives = Alternatives(root)
        self._leaves = LeafSchemas(rules, rules.subset, self.losses)
        self._validators = Validators(root)
        self._definitions: dict[str, Shown] = {}
        self._readers: dict[str, Reader] = {}
        group = self._alternatives.of_arguments()
        self._reader = Reader(group or [(root,)])
        location = _Location((), {_identity(group): ((), self._reader)})
        self.schema = self._object(self._reader.alternatives, self._reader, location, "")
        self.schema |= {"$defs": self._definitions} if self._definitions else {}

    def restore(self, arguments: Any, keeps_nulls: bool = False) -> Any:
        with one_budget() as budget:
            call = self._reader.read(arguments, Judge(self._validators.accepts, keeps_nulls))
        if budget.spent_on and isinstance(call, dict):  # The reading may be the wrong one.
            return dict.fromkeys(call, Unreadable(budget.refusal(call).message))
        return call

    def _options(self, choices: Choices) -> list[Alternative]:
        if len(choices) == 1 and len(choices[0]) == 1:
            node = choices[0][0]
            if isinstance(node, dict) and "not" not in node and not node.keys() & COMBINATORS:
                return [(node,)]
        return [each or ({},) for each in self._alternatives.of_any(choices)]

    def _place(self, choices: Choices, location: _Location) -> _Built | None:
        """`None` if no value can stand there."""
        self._places_left -= 1
        if self._places_left < 0:
            raise TooLarge
        if bare := bare_scalar(choices):  # Most places are.
            kind = [bare["type"], "null"] if location.is_filled else bare["type"]
            schema = {"type": kind} | noted(bare.get("description", ""), ())
            return _Built(schema, Reader([(bare,)]))
        options = self._options(choices)
        allowed = allowed_types(self._root, options)
        reader = Reader(options, takes_strings=allowed.takes_strings)
        shared = [node for node in (options or [()])[0] if all(node in each for each in options)]
        if reference := self._reference(choices, allowed):
            branches, reader = self._referred(reference, reader, allowed, location)
            shared = shared[:1]
        else:
            branches = self._branches_of(allowed, reader, location, shared)
        if not branches and not allowed.takes_null:
            return None
        is_null_text = allowed.takes_anything or (reader.is_text and not self._subset.is_strict)
        takes_null = location.is_filled or (allowed.takes_null and not is_null_text)
        null, notes = None, []
        if location.is_filled and allowed.takes_null:  # A bare null will leave the key out.
            if (
                len(location.path) >= self._depth and not reader.is_text
            ):  # An object would be too deep.
                reader = Reader(options, takes_strings=allowed.takes_strings)
                branches = self._leaves.as_text(reader, "a value that may be null or left out")
            null = None if reader.is_text else self._null_object(allowed)
            branches = [*branches, _closed(null)] if null else branches
            self.spells_null = True
            spelling = json_text(null or "null")
            notes = [f"Null leaves this out. To send null, write {spelling}."]
        schema = self._joined(branches, takes_null, location)
        advice = ((k, n[k]) for n in shared for k in _ADVICE if n.get(k) not in (None, False))
        notes = [schema.get("description", ""), *(rule_note(*each) for each in advice), *notes]
        return _Built(schema | noted(description_of(shared), notes), reader, null)

    def _null_object(self, allowed: AllowedTypes) -> dict[str, None]:
        """An object that no value of the place looks like."""
        name, taken = "set_to", field_choices(self._root, allowed.objects)
        while name in taken or name in safe_names(taken, self._rules).values():
            name += "_"
        return {name: None}

    def _joined(self, branches: list[Shown], takes_null: bool, location: _Location) -> Shown:
        if self._subset.is_strict:
            return strict_union(branches, takes_null)
        if self._for_sdk or isinstance(location.path[-1], int):
            return openapi_union(branches, takes_null and self._for_sdk)
        # The adapter keeps one description of a place, so a lone branch hands its own up.
        text = branches[0].pop("description", "") if len(branches) == 1 else ""
        return gemini_adapter_union(branches, takes_null, len(location.path) == 1) | noted(text, ())

    def _branches_of(
        self,
        allowed: AllowedTypes,
        reader: Reader,
        location: _Location,
        shared: list[dict[str, Any]],
    ) -> list[Shown]:
        def own_text(alternative: Alternative) -> str:
            return description_of(node for node in alternative if node not in shared)

        if not reader.alternatives:
            return []
        leaves, is_strict, identity = (
            self._leaves,
            self._subset.is_strict,
            _identity(reader.alternatives),
        )
        if allowed.is_free_form:
            return leaves.as_text(reader, "a free-form value")
        if allowed.objects or allowed.arrays:
            if identity in location.outer:
                path, reader.repeats = location.outer[identity]
                like = f"`{dotted(path).replace('[0]', '[]')}`" if path else "the tool's arguments"
                return leaves.as_text(reader, "a recursive value", like=like)
            if len(location.path) >= self._depth:
                what = f"a value nested over {self._depth} levels deep"
                is_limit = is_strict and self._depth == self._subset.max_depth
                return leaves.as_text(reader, what, "too-deep" if is_limit else "carried-as-text")
            here = {identity: (location.path, reader)} if identity else {}
            location = _Location(location.path, location.outer | here)
        branches = leaves.scalars(
            allowed, reader, own_text, allowed.takes_null or location.is_filled
        )
        groups = object_groups(self._root, allowed.objects, is_strict)
        count = len(branches) + len(groups) + bool(allowed.arrays)
        if not is_strict and (
            is_beyond_gemini(count, allowed.takes_null, is_item=isinstance(location.path[-1], int))
            or not all(field_choices(self._root, group) for group in groups)  # No empty objects.
        ):
            reader.labels = {}
            return leaves.as_text(reader, "a value of several or empty types")
        if allowed.arrays:
            branches.append(
                self._array(allowed.arrays, reader, location, own_text(allowed.arrays[0]))
            )
        return branches + [
            self._object(each, reader, location, own_text(each[0])) for each in groups
        ]

    def _array(
        self, group: list[Alternative], reader: Reader, location: _Location, text: str
    ) -> Shown:
        below = location.inside(0)
        item = self._place(item_choices(group), below) or self._place([[]], below)
        assert item is not None
        reader.item = item.reader
        return self._leaves.of_kind("array", group, text) | {"items": item.schema}

    def _object(
        self, group: list[Alternative], reader: Reader, location: _Location, text: str
    ) -> Shown:
        fields, is_strict = field_choices(self._root, group), self._subset.is_strict
        names, node = safe_names(fields, self._rules), group[0][-1]
        needed, always = [required_keys(each) for each in group], always_required(group)
        tags = [tags_of(each) if len(reader.alternatives) > 1 else {} for each in group]
        shared = {k: v for k, v in tags[0].items() if all(each.get(k) == v for each in tags)}
        own = ObjectReader(group, shared)
        reader.objects.append(own)
        properties: dict[str, Shown] = {}
        for key, choices in fields.items():
            is_filled = is_strict and key not in always
            name = names.get(key, key)
            place = self._place(choices, location.inside(name, is_filled))
            place = place or _Built(self._leaves.unusable(), Reader([]))
            properties[name], own.fields[key] = place.schema, place.reader
            own.keys[name] = key
            own.fillers |= {key} if is_filled else set()
            own.nulls |= {key: place.null} if place.null else {}
            self._leaves.describe(properties[name], key, name, node)
        if overflow := self._leaves.overflow(group, bool(fields)):
            own.overflow = _OVERFLOW + "_" * max(
                (len(k) for k in fields if _OVERFLOW in k), default=0
            )
            properties[own.overflow] = overflow
        schema: Shown = self._leaves.of_kind("object", group, text) | {"properties": properties}
        if location.path and all(len(keys) > len(always) for keys in needed):
            sets = "; or ".join(dict.fromkeys(map(listing, needed)))
            schema = annotated(schema, f"Give at least these keys: {sets}.")
        if is_strict:
            return schema | {"required": list(properties), "additionalProperties": False}
        return schema | {"required": [name for name, key in own.keys.items() if key in always]}

    def _reference(self, choices: Choices, allowed: AllowedTypes) -> str | None:
        """The reference that a place consists of, if it is to be kept."""
        if not (self._for_sdk and self._subset.is_strict and (allowed.objects or allowed.arrays)):
            return None
        match choices:
            case [[{"$ref": str(reference), **rest}]] if not any(map(is_rule, map(str, rest))):
                return reference
        return None

    def _referred(
        self, reference: str, reader: Reader, allowed: AllowedTypes, location: _Location
    ) -> tuple[list[Shown], Reader]:
        if reference not in self._readers:
            self._readers[reference] = reader
            target = follow(self._root, reference)
            name = self._definition_name(reference)
            self._definitions[name] = {}
            assert isinstance(target, dict)
            shared = [reader.alternatives[0][0], target]
            branches = self._branches_of(allowed, reader, _Location(location.path, {}), shared)
            schema = strict_union(branches, takes_null=False)
            text = target.get("description", "")
            self._definitions[name] = schema | noted(text, [schema.get("description", "")])
        return [{"$ref": f"#/$defs/{self._definition_name(reference)}"}], self._readers[reference]

    def _definition_name(self, reference: str) -> str:
        name = reference.removeprefix("#/$defs/")
        return name if name.isidentifier() else f"definition_{list(self._readers).index(reference)}"


def _closed(null: dict[str, None]) -> Shown:
    properties = {name: {"type": "null"} for name in null}
    rest = {"properties": properties, "required": [*null], "additionalProperties": False}
    return {"type": "object", "description": "Sends null.", **rest}


def _identity(options: list[Alternative]) -> frozenset[int]:
    return frozenset(id(node) for each in options for node in each if node.keys() & _CONTENTS)
