"""An operation's parameters: the argument that each becomes, and how that is written."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from toolmint._credentials import IDEMPOTENCY_KEY
from toolmint._text import brief, listing
from toolmint._tools.http_terms import PLACES, STYLES

from .description import CORRECT_IT, Description, DescriptionError, Located, unsupported
from .schemas import Schemas, described

_SWAGGER_PLACES = ("path", "query", "header", "body", "formData")
_DELIMITED = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_SET_BY_THE_SESSION = "accept authorization content-length content-type cookie host".split()
_SPANS = ("x-ms-skip-url-encoding", "x-multi-segment")

Key = tuple[str, str]


@dataclass(frozen=True)
class Argument:
    schema: Any
    required: bool
    wire: dict[str, Any]
    """Its part of the tool's `http`."""
    origins: dict[tuple[str, ...], Located]
    """Where the schema, or each of some parts of it, is in the description."""


class Security:
    """Which parameters a security scheme covers. They belong to the session."""

    def __init__(self, description: Description, operations: list[Located]) -> None:
        self._root = description.root
        named = description.components("securitySchemes", "securityDefinitions")
        schemes = {name: description.follow(each) for name, each in named.items()}
        self._keys = {name: _key(it.prose("in"), it.prose("name")) for name, it in schemes.items()}
        self._used = {name for each in operations for name in _schemes_of(each) or ()}

    def hidden(self, operation: Located) -> set[Key]:
        """With the headers that are no parameters. A scheme that nothing names applies to all."""
        names = _schemes_of(operation)
        names = _schemes_of(self._root) if names is None else names
        names = self._keys.keys() - self._used if names is None else names
        covered = {key for name, key in self._keys.items() if name in names}
        return covered | {("header", name) for name in _SET_BY_THE_SESSION}


def _schemes_of(holder: Located) -> set[str] | None:
    listed = holder.at("security").value
    if not isinstance(listed, list):
        return None
    return {name for each in listed if isinstance(each, dict) for name in each}


def declared(
    description: Description, lists: list[Located], hidden: Collection[Key]
) -> list[Located]:
    """The parameters of a path and its operation, where the later replace the earlier."""
    found, places = {}, _SWAGGER_PLACES if description.is_swagger else PLACES
    for listed in lists:
        spots = [*map(description.follow, listed.elements())]
        if bodies := [each for each in spots if each.at("in").value == "body"][1:]:
            raise DescriptionError(
                "bad-description", bodies[0], "there is more than one body", CORRECT_IT
            )
        for located in spots:
            name, place = located.at("name").of(str), located.at("in").value
            if place == "querystring":
                raise unsupported(located, "a parameter is the whole query")
            if place not in places:
                message = f"a parameter must be in one of {listing(places)}, not {brief(place)}"
                raise DescriptionError("bad-description", located.at("in"), message, CORRECT_IT)
            if not name and place != "body":
                raise DescriptionError(
                    "bad-description", located, "the parameter has no name", CORRECT_IT
                )
            found[_key(place, "" if place == "body" else name)] = located
    return [located for key, located in found.items() if key not in hidden]


def idempotency_header(spots: list[Located]) -> Located | None:
    """The parameter that takes an idempotency key. Of several, a required one comes first."""
    headers = (each for each in spots if each.value["in"] == "header")
    found = [each for each in headers if IDEMPOTENCY_KEY.fullmatch(each.value["name"])]
    return max(found, key=lambda each: each.at("required").of(bool), default=None)


def takes_uuid(located: Located, description: Description) -> bool:
    schema = description.follow(located.at("schema"))
    return "uuid" in (located.at("format").value, schema.at("format").value)


def argument_of(located: Located, description: Description, schemas: Schemas) -> Argument:
    place = located.value["in"]
    wire: dict[str, Any] = {"in": place, "name": located.value["name"]}
    if description.is_swagger:
        source, wire = _schema_of(located), wire | _collection_format(located, place)
    elif content := located.at("content").members():
        media_type, source = next(
            (kind, description.follow(each).at("schema")) for kind, each in content.items()
        )
        wire["content"] = media_type
    else:
        source = located.at("schema") if "schema" in located.value else _schema_of(located)
        is_scalar = not schemas.types(schemas.convert(source)) & {"array", "object"}
        # A single value is the same in both, and descriptions mix them up.
        is_plain = is_scalar and located.at("style").value in ("simple", "form")
        wire |= style_of(
            located._replace(value=located.value | {"style": None}) if is_plain else located, place
        )
    schema = {} if source.value is None else schemas.convert(source)
    notes = {"deprecated": True} if located.at("deprecated").value is True else {}
    schema = described(schema, "" if source.path == located.path else located.prose("description"))
    required = place == "path" or located.at("required").of(bool)
    if place == "path" and any(located.at(key).value is True for key in _SPANS):
        wire["keeps_slashes"] = True
    if required and place == "query" and "content" not in wire and _may_be_empty(schema, schemas):
        required = False  # As Spring's paging is. An empty one and none at all are the same query.
    return Argument(schema | notes, required, wire, {(): source})


def _may_be_empty(schema: Any, schemas: Schemas) -> bool:
    needs_keys = any(
        part.get("required") or part.get("minProperties") for part in schemas.parts([schema])
    )
    return schemas.types(schema) == {"object"} and not needs_keys


def style_of(located: Located, place: str) -> dict[str, Any]:
    """What a parameter or a form's field says of its style, where that is not the default."""
    usual, style = STYLES[place][0], located.at("style").of(str) or STYLES[place][0]
    if style not in STYLES[place]:
        raise unsupported(located.at("style"), f"the style {brief(style)} is not one for a {place}")
    explode = (
        style == "form" if located.at("explode").value is None else located.at("explode").of(bool)
    )
    options: dict[str, Any] = {} if style == usual else {"style": style}
    options |= {} if explode == (style == "form") else {"explode": explode}
    is_reserved = place == "query" and located.at("allowReserved").of(bool)
    return options | ({"allowReserved": True} if is_reserved else {})


def named(arguments: list[Argument], taken: Collection[str]) -> Iterator[tuple[str, Argument]]:
    """Each keeps its own name unless that is contested. The order stays the description's."""
    by_rank = sorted(arguments, key=lambda each: PLACES.index(each.wire["in"]))
    names: dict[int, str] = {}
    used = set(taken)
    for each in by_rank:
        if each.wire["name"] not in used:
            used.add(names.setdefault(id(each), each.wire["name"]))
    for each in by_rank:
        if id(each) not in names:
            name = f"{each.wire['name']}_{each.wire['in']}"
            while name in used:
                name += "_"
            used.add(names.setdefault(id(each), name))
    return ((names[id(each)], each) for each in arguments)


def _key(place: str, name: str) -> Key:
    return place, name.lower() if place == "header" else name


def _schema_of(located: Located) -> Located:
    """Swagger has the keywords in the parameter itself. Descriptions mix the two ways up."""
    if "type" not in located.value and "schema" in located.value:
        return located.at("schema")
    return located._replace(value={k: v for k, v in located.value.items() if k != "required"})


def _collection_format(located: Located, place: str) -> dict[str, Any]:
    if "array" not in (located.at("type").value, located.at("schema", "type").value):
        return {}
    chosen, is_named = located.at("collectionFormat").of(str) or "csv", place in (
        "query",
        "formData",
    )
    if chosen in _DELIMITED:
        return {"style": _DELIMITED[chosen]}
    if chosen == "csv":
        return {"explode": False} if is_named else {}
    if chosen == "multi" and is_named:
        return {}
    what = f"the collectionFormat {brief(chosen)} is not one for a {place} parameter"
    raise unsupported(located.at("collectionFormat"), what)
