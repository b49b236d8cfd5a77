"""The view for a provider that takes only a subset of JSON Schema, built anew place by place.

Each place gets its schema and, in the same pass, the reader that turns a value there back.
"""

import json
from typing import Any, NamedTuple

from toolmint._schemas.alternatives import (
    COMBINATORS,
    Alternative,
    Alternatives,
    json_types,
    required_keys,
)
from toolmint._schemas.keywords import is_rule
from toolmint._schemas.validators import Validators, follow
from toolmint._schemas.values import Path, brief, dotted, listing

from .dialects import Form, gemini_adapter_union, openapi_union, strict_union
from .forms import Forms
from .notes import JSON_TEXT, Loss, name_note, noted, rule_note, safe_names
from .readers import Judge, ObjectReader, Reader
from .rules import Rules, Subset
from .shapes import Choices, Shapes, bare_scalar, field_choices, item_choices, shapes_of, tags_of

_ADVICE = ("default", "examples", "deprecated")
_CONTENTS = {"properties", "items", "prefixItems"}
_OVERFLOW = "additional_properties"


class TooLarge(Exception):
    pass


class _Spot(NamedTuple):
    path: Path
    outer: dict[frozenset[int], tuple[Path, Reader]]
    """The containers that this place is inside, by the identity of their schemas."""
    is_filled: bool = False
    """Null stands for a missing key here."""

    def inside(self, step: str | int, is_filled: bool = False) -> "_Spot":
        return _Spot((*self.path, step), self.outer, is_filled)


class Rebuilt:
    """With `for_sdk`, references are kept where they can be, and LangChain's quirks are ignored."""

    def __init__(
        self, root: dict[str, Any], rules: Rules, *, for_sdk: bool, depth: int, places: int
    ) -> None:
        assert rules.subset is not None
        self.losses: list[Loss] = []
        self._root, self._rules, self._for_sdk = root, rules, for_sdk
        self._subset: Subset = rules.subset
        self._depth, self._places_left = depth, places
        self._alternatives = Alternatives(root)
        self._forms = Forms(rules, rules.subset, self.losses)
        self._validators = Validators(root)
        self._definitions: dict[str, Form] = {}
        self._readers: dict[str, Reader] = {}
        group = [each for each in self._options([[root]]) if "object" in json_types(each)]
        self._reader = Reader(group or [(root,)])
        spot = _Spot((), {_identity(group): ((), self._reader)})
        self.schema = self._object(self._reader.alternatives, self._reader, spot, "")
        self.schema |= {"$defs": self._definitions} if self._definitions else {}

    def restore(self, arguments: Any) -> Any:
        judge = Judge(self._validators.accepts, keeps_optional_nulls=True)
        restored = self._reader.read(arguments, judge)
        if not self._subset.is_strict or self._reader.accepts(restored, judge):
            return restored
        # A null that its own field allows may still be refused from further out.
        spare = self._reader.read(arguments, judge._replace(keeps_optional_nulls=False))
        return spare if self._reader.accepts(spare, judge) else restored

    def _options(self, choices: Choices) -> list[Alternative]:
        if len(choices) == 1 and len(choices[0]) == 1:
            node = choices[0][0]
            if isinstance(node, dict) and "not" not in node and not node.keys() & COMBINATORS:
                return [(node,)]
        return [each or ({},) for each in self._alternatives.of_any(choices)]

    def _place(self, choices: Choices, spot: _Spot) -> tuple[Form, Reader] | None:
        """`None` if no value can stand there."""
        self._places_left -= 1
        if self._places_left < 0:
            raise TooLarge
        if bare := bare_scalar(choices):  # Most places are.
            kind = [bare["type"], "null"] if spot.is_filled else bare["type"]
            return {"type": kind} | noted(bare.get("description", ""), ()), Reader([(bare,)])
        options = self._options(choices)
        shapes = shapes_of(self._root, options)
        reader = Reader(options, False, shapes.takes_anything, shapes.takes_strings)
        shared = [node for node in (options or [()])[0] if all(node in each for each in options)]
        if reference := self._reference(choices, shapes):
            forms, reader = self._referred(reference, reader, shapes, spot)
            shared = shared[:1]
        else:
            forms = self._forms_of(shapes, reader, spot, shared)
        if not forms and not shapes.takes_null:
            return None
        is_null_text = shapes.takes_anything or (reader.is_text and not self._subset.is_strict)
        takes_null = spot.is_filled or (shapes.takes_null and not is_null_text)
        reader.keeps_null = shapes.takes_null and not is_null_text
        schema = self._joined(forms, takes_null, spot)
        text = next((node["description"] for node in shared if node.get("description")), "")
        notes = [
            rule_note(k, n[k]) for n in shared for k in _ADVICE if n.get(k) not in (None, False)
        ]
        return schema | noted(text, [schema.get("description", ""), *notes]), reader

    def _joined(self, forms: list[Form], takes_null: bool, spot: _Spot) -> Form:
        if self._subset.is_strict:
            return strict_union(forms, takes_null)
        if self._for_sdk or isinstance(spot.path[-1], int):
            return openapi_union(forms, takes_null and self._for_sdk)
        # The adapter keeps one description of a place, so a lone form hands its own up.
        text = forms[0].pop("description", "") if len(forms) == 1 else ""
        return gemini_adapter_union(forms, takes_null, len(spot.path) == 1) | noted(text, ())

    def _forms_of(
        self, shapes: Shapes, reader: Reader, spot: _Spot, shared: list[dict[str, Any]]
    ) -> list[Form]:
        def own_text(alternative: Alternative) -> str:
            texts = (node.get("description") for node in alternative if node not in shared)
            return next(filter(None, texts), "")

        if not reader.alternatives:
            return []
        node, identity = reader.alternatives[0][0], _identity(reader.alternatives)
        if shapes.is_free_form:
            return self._as_text(reader, "carried-as-text", "a free-form value")
        if shapes.objects or shapes.arrays:
            if identity in spot.outer:
                path, reader.repeats = spot.outer[identity]
                like = f"`{dotted(path).replace('[0]', '[]')}`" if path else "the tool's arguments"
                return self._as_text(reader, "carried-as-text", "a recursive value", like)
            if len(spot.path) >= self._depth:
                is_limit = self._subset.is_strict and self._depth == self._subset.max_depth
                code = "too-deep" if is_limit else "carried-as-text"
                return self._as_text(reader, code, f"a value nested over {self._depth} levels deep")
            spot = _Spot(
                spot.path, spot.outer | ({identity: (spot.path, reader)} if identity else {})
            )
        forms = [self._forms.of_kind(kind, [each], own_text(each)) for kind, each in shapes.scalars]
        if shapes.values:
            is_alone = not (forms or shapes.objects or shapes.arrays or self._subset.is_strict)
            reader.labels = self._forms.labels(shapes.values) if is_alone else {}
            enums = self._forms.enums(
                list(reader.labels) or shapes.values, node, shapes.takes_null or spot.is_filled
            )
            notes = [
                f"{brief(n['const'])}: {own_text(each)}"
                for each in reader.alternatives
                for n in each
                if "const" in n and own_text(each)
            ]
            forms += [enums[0] | noted(enums[0].get("description", ""), notes), *enums[1:]]
        forms = list({json.dumps(form): form for form in forms}.values()) if forms[1:] else forms
        groups = self._groups(shapes.objects)
        count = len(forms) + len(groups) + bool(shapes.arrays)
        if not self._subset.is_strict and self._is_beyond_gemini(shapes, groups, count, spot):
            reader.labels = {}
            return self._as_text(reader, "carried-as-text", "a value of several or empty types")
        if shapes.arrays:
            forms.append(self._array(shapes.arrays, reader, spot, own_text(shapes.arrays[0])))
        return forms + [self._object(each, reader, spot, own_text(each[0])) for each in groups]

    def _is_beyond_gemini(
        self, shapes: Shapes, groups: list[list[Alternative]], count: int, spot: _Spot
    ) -> bool:
        """It has no empty object and no bare null, and its adapter no union of items."""
        if isinstance(spot.path[-1], int) and (count > 1 or shapes.takes_null):
            return True
        is_empty = not all(field_choices(self._root, group) for group in groups)
        return is_empty or (count == 0 and shapes.takes_null)

    def _as_text(self, reader: Reader, code: str, what: str, like: str = "") -> list[Form]:
        reader.is_text = True
        self.losses.append(Loss(code, reader.alternatives[0][0], f"{what} is carried as JSON text"))
        outlines = [
            {k: v for node in each for k, v in node.items() if is_rule(k) and k not in COMBINATORS}
            for each in reader.alternatives
        ]
        outline = outlines[0] if len(outlines) == 1 else {"anyOf": outlines}
        rule = f" that matches {brief(outline, 1500)}" if outline else ""
        rule += ", with a string in quotes" if reader.takes_strings else ""
        shape = f" of the same shape as {like}" if like else rule
        return [{"type": "string", "description": f"{JSON_TEXT}{shape}."}]

    def _groups(self, objects: list[Alternative]) -> list[list[Alternative]]:
        """Objects that a call could not tell apart by keys or tags are shown as one."""
        if len(objects) < 2:
            return [objects] if objects else []
        groups: dict[Any, list[Alternative]] = {}
        tags = [tags_of(each) for each in objects]
        common = sorted(set(tags[0]).intersection(*tags))
        for each, own in zip(objects, tags, strict=True):
            # Without strict mode a call need not have all of a form's keys.
            keys = frozenset(field_choices(self._root, [each]) if self._subset.is_strict else ())
            groups.setdefault((keys, *(own[key] for key in common)), []).append(each)
        return list(groups.values())

    def _array(self, group: list[Alternative], reader: Reader, spot: _Spot, text: str) -> Form:
        below = spot.inside(0)
        item = self._place(item_choices(group), below) or self._place([[]], below)
        assert item is not None
        reader.item = item[1]
        return self._forms.of_kind("array", group, text) | {"items": item[0]}

    def _object(self, group: list[Alternative], reader: Reader, spot: _Spot, text: str) -> Form:
        fields, is_strict = field_choices(self._root, group), self._subset.is_strict
        names, node = safe_names(fields, self._rules), group[0][-1]
        needed = [required_keys(each) for each in group]
        always = [key for key in needed[0] if all(key in keys for keys in needed)]
        tags = (
            [tags_of(each).items() for each in group]
            if len(reader.alternatives) > 1
            else [{}.items()]
        )
        own = ObjectReader(
            group, {k: v for k, v in tags[0] if all((k, v) in each for each in tags)}
        )
        reader.objects.append(own)
        properties: dict[str, Form] = {}
        for key, choices in fields.items():
            is_filled = is_strict and key not in always
            name = names.get(key, key)
            place = self._place(choices, spot.inside(name, is_filled))
            properties[name], own.fields[key] = place or (self._unusable(), Reader([]))
            own.keys[name] = key
            own.fillers |= {key} if is_filled else set()
            if is_filled and own.fields[key].keeps_null:
                message = f"{key} takes null, so it arrives as null whenever it is not given"
                self.losses.append(
                    Loss("cannot-leave-out", own.fields[key].alternatives[0][0], message)
                )
            self._describe(properties[name], key, name, node)
        if overflow := self._overflow(group, bool(fields)):
            own.overflow = _OVERFLOW + "_" * max(
                (len(k) for k in fields if _OVERFLOW in k), default=0
            )
            properties[own.overflow] = overflow
        form: Form = self._forms.of_kind("object", group, text) | {"properties": properties}
        if spot.path and all(len(keys) > len(always) for keys in needed):
            sets = "; or ".join(dict.fromkeys(map(listing, needed)))
            form |= noted(form.get("description", ""), [f"Give at least these keys: {sets}."])
        if is_strict:
            return form | {"required": list(properties), "additionalProperties": False}
        return form | {"required": [name for name, key in own.keys.items() if key in always]}

    def _unusable(self) -> Form:
        kind = "null" if self._subset.is_strict else "string"
        return {"type": kind, "description": "No value is valid here. Leave it out."}

    def _describe(self, schema: Form, key: str, name: str, owner: dict[str, Any]) -> None:
        if name != key:
            schema |= noted(schema.get("description", ""), [name_note(key)])
            self.losses.append(Loss("renamed-key", owner, f"{key} is shown as {name}"))
        elif key == "title" and not self._subset.is_strict:
            schema.setdefault("description", "The title.")  # Or the adapter makes one up.

    def _overflow(self, group: list[Alternative], has_fields: bool) -> Form | None:
        """A field for the keys that a schema describes without naming them."""
        keywords = ("additionalProperties", "patternProperties", "unevaluatedProperties")
        stated = [
            (n, k) for each in group for n in each for k in keywords if n.get(k, False) is not False
        ]
        rules = {k: n[k] for n, k in stated if n[k] not in (True, {}) or not has_fields}
        if stated and not rules:
            self.losses.append(
                Loss("closed-object", stated[0][0], "undeclared keys cannot be sent")
            )
        if not rules:
            return None
        text = f"Any further keys. {JSON_TEXT} of an object that matches {brief(rules, 1500)}."
        form: Form = {"type": "string", "description": text}
        return strict_union([form], takes_null=True) if self._subset.is_strict else form

    def _reference(self, choices: Choices, shapes: Shapes) -> str | None:
        """The reference that a place consists of, if it is to be kept."""
        if not (self._for_sdk and self._subset.is_strict and (shapes.objects or shapes.arrays)):
            return None
        match choices:
            case [[{"$ref": str(reference), **rest}]] if not any(map(is_rule, map(str, rest))):
                return reference
        return None

    def _referred(
        self, reference: str, reader: Reader, shapes: Shapes, spot: _Spot
    ) -> tuple[list[Form], Reader]:
        if reference not in self._readers:
            self._readers[reference] = reader
            target = follow(self._root, reference)
            name = self._definition_name(reference)
            self._definitions[name] = {}
            assert isinstance(target, dict)
            shared = [reader.alternatives[0][0], target]
            forms = self._forms_of(shapes, reader, _Spot(spot.path, {}), shared)
            schema = strict_union(forms, takes_null=False)
            text = target.get("description", "")
            self._definitions[name] = schema | noted(text, [schema.get("description", "")])
        return [{"$ref": f"#/$defs/{self._definition_name(reference)}"}], self._readers[reference]

    def _definition_name(self, reference: str) -> str:
        name = reference.removeprefix("#/$defs/")
        return name if name.isidentifier() else f"definition_{list(self._readers).index(reference)}"


def _identity(options: list[Alternative]) -> frozenset[int]:
    return frozenset(id(node) for each in options for node in each if node.keys() & _CONTENTS)
