"""An operation's request body: which of its media types is sent, and how."""

import re
from typing import Any, NamedTuple

from toolmint import _media as media
from toolmint._text import listing

from .description import CORRECT_IT, Description, DescriptionError, Located, unsupported
from .parameters import Argument, argument_of, style_of
from .schemas import Schemas, as_base64, described, stated_types

_WAYS = ("json", "form", "multipart", "text", "binary")
_BEST_JSON = (media.JSON, "application/merge-patch+json")
_OF_FILES = re.compile(
    "(?<!pro)file|attachment|audio|avatar|binary|document(?!ation)|image|pdf|photo|upload|video",
    re.IGNORECASE,
)
_NOT_RAW = {"const", "contentEncoding", "default", "enum", "format", "pattern"}
_STYLING = ("style", "explode", "allowReserved")


class _Offer(NamedTuple):
    media_type: str
    schema: Located
    encoding: Located


_Usable = tuple[tuple[bool, int, int], str, _Offer, Any]
"""An offer with its rank, its way and its converted schema."""


class Bodies:
    def __init__(self, description: Description, schemas: Schemas) -> None:
        self._description, self._schemas = description, schemas

    def of(self, method: str, operation: Located, parameters: list[Located]) -> Argument | None:
        body = self._declared(operation, parameters)
        return None if body is None or self._is_pointless(body, method) else body

    def _declared(self, operation: Located, parameters: list[Located]) -> Argument | None:
        if not self._description.is_swagger:
            holder = self._description.follow(operation.at("requestBody"))
            content = holder.at("content").members().items()
            followed = ((kind, self._description.follow(each)) for kind, each in content)
            offers = [_Offer(kind, it.at("schema"), it.at("encoding")) for kind, it in followed]
            return self._best(holder, offers) if offers else None
        listed = operation.at("consumes")
        listed = self._description.root.at("consumes") if listed.value is None else listed
        kinds = [each.of(str) for each in listed.elements()]
        fields = [each for each in parameters if each.value["in"] == "formData"]
        whole = [each for each in parameters if each.value["in"] == "body"]
        if not whole:
            return self._form_data(fields, kinds) if fields else None
        (holder,) = whole
        if fields:
            message = "the operation has both a body and formData parameters"
            raise DescriptionError("bad-description", fields[0], message, CORRECT_IT)
        schema, nothing = holder.at("schema"), holder.at("encoding")._replace(value=None)
        return self._best(holder, [_Offer(kind, schema, nothing) for kind in kinds or [media.JSON]])

    def _is_pointless(self, body: Argument, method: str) -> bool:
        """Some descriptions give every operation a body, with nothing in it."""
        if method in ("post", "put", "patch") or self._schemas.types(body.schema) - {"object"}:
            return False
        parts = self._schemas.parts([body.schema])
        if any(part.get("properties") or part.get("additionalProperties") for part in parts):
            return False
        is_closed = any(part.get("additionalProperties") is False for part in parts)
        return method != "delete" or (is_closed and not body.required)

    def _best(self, holder: Located, offers: list[_Offer]) -> Argument:
        usable: list[_Usable] = []
        for offer in offers:
            schema = {} if offer.schema.value is None else self._schemas.convert(offer.schema)
            if way := self._way(offer.media_type, schema):
                usable.append((self._rank(way, offer.media_type, schema), way, offer, schema))
        if not usable:
            kinds = listing(each.media_type for each in offers)
            raise unsupported(holder, f"toolmint cannot write this body's schema as {kinds}")
        _, way, offer, schema = min(usable, key=lambda each: each[0])
        usual = {"json": media.JSON, "text": "text/plain"}.get(way, media.BYTES)
        wire: dict[str, Any] = {"type": media.concrete(offer.media_type, usual), "as": way}
        if way == "binary" and not self._schemas.is_binary(schema):
            schema = as_base64({"description": offer.schema.prose("description")})
        elif way in ("text", "form", "multipart") and not self._schemas.types(schema):
            schema = described(schema) | {"type": "string" if way == "text" else "object"}
        if way in ("form", "multipart") and (fields := self._fields(way, schema, offer.encoding)):
            wire["fields"] = fields
        if way == "binary":
            types = [each.media_type for _, other, each, _ in usable if other == "binary"]
            wire |= {"types": types} if len(types) > 1 or "*" in types[0] else {}
        elif way == "multipart":
            wire |= self._without_files(schema, wire.get("fields", {}), usable)
        schema = described(schema, holder.prose("description"))
        return Argument(schema, holder.at("required").of(bool), wire, {(): offer.schema})

    def _without_files(
        self, schema: Any, fields: dict[str, dict[str, Any]], usable: list[_Usable]
    ) -> dict[str, str]:
        """Multipart has no null and no empty list, so a call with no file avoids it if it can."""
        files = {key for key, each in fields.items() if each.get("binary")}
        for _, way, offer, other in sorted(usable, key=lambda each: each[0]):
            if (
                files
                and way in ("json", "form")
                and self._keys(schema).keys() - files <= self._keys(other).keys()
            ):
                return {"without_files": media.concrete(offer.media_type, media.JSON)}
        return {}

    def _way(self, media_type: str, schema: Any) -> str | None:
        kinds, essence = self._schemas.types(schema), media.essence(media_type)
        if essence.startswith("multipart/") or essence == media.FORM:
            way = {media.FORM: "form", media.MULTIPART: "multipart"}.get(essence)
            others = [part.get("additionalProperties") for part in self._schemas.parts([schema])]
            way = None if self._has_bytes(others) else way
            return way if not kinds or "object" in kinds else None
        if kinds <= {"string"} and self._schemas.is_binary(schema):
            return "binary"
        if media.may_be_json(media_type):  # Text that may be of any type is sent as it is.
            return "text" if "*" in essence and kinds == {"string"} else "json"
        if media.is_text(media_type):
            return None if kinds & {"object", "array"} else "text"
        if "array" in kinds or self._keys(schema):  # A bare object is how some spell a file.
            return None
        # Such a string is base64 on the wire too.
        parts = self._schemas.parts([schema])
        is_encoded = any(
            p.get("format") in ("byte", "base64") or "contentEncoding" in p for p in parts
        )
        return "text" if is_encoded else "binary"

    def _rank(self, way: str, media_type: str, schema: Any) -> tuple[bool, int, int]:
        """Lower is better. Swagger lists types apart from schemas, so some pairs make no sense."""
        essence = media.essence(media_type)
        is_odd = "json-patch" in essence and "array" not in self._schemas.types(schema)
        is_odd |= way == "binary" and media.is_text(essence)
        is_odd |= way in ("json", "form") and any(map(self._has_bytes, self._keys(schema).values()))
        favour = _BEST_JSON.index(essence) if essence in _BEST_JSON else 2 + ("*" in essence)
        return is_odd, _WAYS.index(way), favour

    def _fields(self, way: str, schema: Any, encoding: Located) -> dict[str, dict[str, Any]]:
        fields: dict[str, dict[str, Any]] = {}
        for key, located in encoding.members().items():
            if located.of(dict).keys() & _STYLING:
                fields[key] = {"style": "form", **style_of(located, "query")}
            elif kind := media.concrete(located.prose("contentType").partition(",")[0], ""):
                fields[key] = {"type": kind}
        for key, rules in self._keys(schema).items():
            if self._has_bytes(rules) or (
                way == "multipart" and self._is_file(rules, encoding.at(key))
            ):
                stated = (part.get("contentMediaType") for part in self._with_items(rules))
                kind = media.concrete(next((s for s in stated if isinstance(s, str)), ""), "")
                kind = fields.get(key, {}).get("type", kind) if way == "multipart" else ""
                fields[key] = {"binary": True} | ({"type": kind} if kind else {})
        return fields

    def _is_file(self, rules: list[Any], encoding: Located) -> bool:
        """Whether a part that is not marked as binary holds raw bytes all the same."""
        parts = self._with_items(rules)
        kinds = {kind for part in parts for kind in stated_types(part)} - {"array", "null"}
        if any(part.keys() & _NOT_RAW for part in parts) or kinds - {"string"}:
            return False
        if stated := encoding.prose("contentType"):
            return not any(map(media.is_text, stated.split(",")))
        # With no type it is a file from 3.1 on, but many authors mean any value.
        is_said = _OF_FILES.search(
            " ".join([str(encoding.path[-1]), *(str(it.get("description", "")) for it in parts)])
        )
        return self._description.has_json_schema and not kinds and bool(is_said)

    def _keys(self, schema: Any) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        for part in self._schemas.parts([schema]):
            declared = part.get("properties")
            for key, rule in declared.items() if isinstance(declared, dict) else ():
                found.setdefault(key, []).append(rule)
        return found

    def _with_items(self, rules: list[Any]) -> list[dict[str, Any]]:
        parts = self._schemas.parts(rules)
        return parts + self._schemas.parts(part.get("items") for part in parts)

    def _has_bytes(self, rules: list[Any]) -> bool:
        return any(part.get("format") == "binary" for part in self._with_items(rules))

    def _form_data(self, spots: list[Located], kinds: list[str]) -> Argument:
        parts = {s.value["name"]: argument_of(s, self._description, self._schemas) for s in spots}
        required = [key for key, part in parts.items() if part.required]
        schema = {"type": "object", "properties": {key: it.schema for key, it in parts.items()}}
        fields = {}
        for key, part in parts.items():
            style = {name: part.wire[name] for name in _STYLING if name in part.wire}
            if options := {"binary": True} if self._has_bytes([part.schema]) else style:
                fields[key] = options
        offered = {media.essence(kind): kind for kind in kinds}
        is_multipart = any("binary" in each for each in fields.values()) or (
            media.MULTIPART in offered and media.FORM not in offered
        )
        kind, way = (media.MULTIPART, "multipart") if is_multipart else (media.FORM, "form")
        return Argument(
            schema | ({"required": required} if required else {}) | {"additionalProperties": False},
            bool(required),
            {"type": media.concrete(offered.get(kind, ""), kind), "as": way}
            | ({"fields": fields} if fields else {})
            | ({"without_files": media.FORM} if is_multipart and media.FORM in offered else {}),
            {("properties", key): part.origins[()] for key, part in parts.items()},
        )
