"""Find one's way through a description and the files that it refers to."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from toolmint._documents.files import (
    BadReference,
    ProjectFiles,
    RemoteReference,
    display,
    real_path,
)
from toolmint._json import Path as JsonPath
from toolmint._json import unescaped
from toolmint._problems import Report
from toolmint._text import brief
from toolmint._tools.http_terms import METHODS

T = TypeVar("T")

_VERSION = re.compile(r"(2\.0|3\.[012])(\.\d+(-.*)?)?")
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false"}
CORRECT_IT = "Correct it in the description, or exclude the operation."


def is_description(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return isinstance(value.get("openapi", value.get("swagger")), str | float | int)


class Located(NamedTuple):
    """A value, and where it stands. What is absent is `None`."""

    value: Any
    file: Path | None
    path: JsonPath

    @property
    def place(self) -> tuple[Path | None, JsonPath]:
        return self.file, self.path

    def at(self, *steps: str | int) -> "Located":
        value = self.value
        for step in steps:
            if isinstance(value, list) and str(step).isdecimal() and int(step) < len(value):
                value = value[int(step)]
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return Located(value, self.file, (*self.path, *steps))

    def of(self, kind: type[T]) -> T:
        """The value, which must be of this kind. An absent one is empty."""
        if self.value is None:
            return kind()
        if kind is bool and self.value in ("true", "false"):
            return self._replace(value=self.value == "true").of(kind)
        if not isinstance(self.value, kind):
            message = f"expected {_KINDS[kind]}, found {brief(self.value)}"
            raise DescriptionError("bad-description", self, message, CORRECT_IT)
        return self.value

    def members(self) -> dict[str, "Located"]:
        return {key: self.at(key) for key in self.of(dict)}

    def elements(self) -> list["Located"]:
        return [self.at(index) for index in range(len(self.of(list)))]

    def prose(self, key: str) -> str:
        """Text for a reader, on which no call depends."""
        text = self.at(key).value
        return text.strip() if isinstance(text, str) else ""


@dataclass
class DescriptionError(Exception):
    code: str
    located: Located
    message: str
    remedy: str


def unsupported(located: Located, what: str) -> DescriptionError:
    remedy = "Exclude the operation to silence this, or write its tool by hand."
    return DescriptionError("left-out", located, f"{what}, so the operation is left out", remedy)


class Description:
    def __init__(
        self, document: dict[str, Any], file: Path | None, files: ProjectFiles, report: Report
    ) -> None:
        self.root = Located(document, file and real_path(file), ())
        self._files, self._report = files, report
        self._roots = {self.root.file: self.root}
        self._targets: dict[tuple[Path | None, JsonPath, str], Located] = {}
        self._identified: dict[Path | None, dict[str, list[Located]]] = {}
        declared = self.root.at("openapi" if "openapi" in document else "swagger")
        if not (match := _VERSION.fullmatch(str(declared.value))):
            message = f"version {brief(declared.value)} is not supported"
            remedy = "Convert the description to Swagger 2.0, or OpenAPI 3.0 to 3.2."
            raise DescriptionError("bad-description", declared, message, remedy)
        self.is_swagger = match[1] == "2.0"
        self.has_json_schema = match[1] >= "3.1"
        self.methods = (*METHODS, "query") if match[1] >= "3.2" else METHODS

    def label(self, file: Path | None) -> str:
        return self._report.file if file is None or file == self.root.file else display(file)

    def components(self, kind: str, in_swagger: str) -> dict[str, Located]:
        """Those of one kind, by name. Swagger has them at the top, under another key."""
        holder = self.root
        for step in [in_swagger] if self.is_swagger else ["components", kind]:
            holder = self.follow(holder.at(step))
        return holder.members()

    @cached_property
    def named_schemas(self) -> dict[str, Located]:
        with suppress(DescriptionError):  # Only a reference that needs them is at fault.
            return self.components("schemas", "definitions")
        return {}

    def discriminator(self, schema: Located) -> tuple[str, dict[str, Located]]:
        """The key whose value picks a subtype, if there is one, and the values that it maps."""
        if "discriminator" not in schema.value:
            return "", {}
        given, tags = schema.at("discriminator"), {}
        mapping = given.at("mapping")
        for tag, each in mapping.members().items() if isinstance(mapping.value, dict) else ():
            with suppress(DescriptionError, RemoteReference):  # Its schema's name then stands.
                tags[tag] = self.named_schemas.get(each.of(str)) or self.target(each)
        return schema.prose("discriminator") or given.prose("propertyName"), tags

    def follow(self, located: Located) -> Located:
        """The parameter, body, reply or path that stands here, or that is referred to."""
        return self.chain(located)[-1]

    def chain(self, located: Located) -> list[Located]:
        """The object, and each one that its references lead through."""
        spots = [located]
        while "$ref" in spots[-1].of(dict):
            reference = spots[-1].at("$ref")
            try:
                target = self.target(reference)
            except RemoteReference:
                what = f"the remote $ref {brief(reference.value, 200)} is not fetched"
                raise unsupported(reference, what) from None
            if any(target.value is each.value for each in spots):
                raise _bad_reference(reference, "leads back to itself", CORRECT_IT)
            spots.append(target)
        return spots

    def target(self, reference: Located) -> Located:
        """Where a reference leads. Raises `RemoteReference` for the address of a server."""
        text = reference.of(str)
        base = self.enclosing(reference, "$id")
        key = (base.file, base.path, text)
        if key not in self._targets:
            try:
                self._targets[key] = self._look_up(text, base)
            except BadReference as error:
                raise _bad_reference(reference, error.message, error.remedy) from None
            except ValueError:
                raise _bad_reference(reference, "is no address", CORRECT_IT) from None
        return self._targets[key]

    def enclosing(self, located: Located, keyword: str) -> Located:
        """The nearest schema around the spot that has the keyword, or else the whole file."""
        found = here = self._roots[located.file]
        for step in located.path[:-1] if self.has_json_schema else ():
            here = here.at(step)
            if isinstance(here.value, dict) and isinstance(here.value.get(keyword), str | bool):
                found = here
        return found

    def _look_up(self, text: str, base: Located) -> Located:
        address, fragment = urldefrag(text)
        if address:
            base = self._resource(address, base)
        if (fragment := unquote(fragment)) and not fragment.startswith("/"):
            named = self._named(base.file).get(f"#{fragment}", [])
            places = [each for each in named if each.path[: len(base.path)] == base.path]
        else:
            # A schema with an $id is its own root, but many still point from the file's.
            places = [
                self._below(start, _steps(fragment)) for start in (base, self._roots[base.file])
            ]
        for place in places:
            if place.value is not None:
                return place
        raise BadReference("leads nowhere", CORRECT_IT)

    def _below(self, located: Located, steps: list[str]) -> Located:
        """A whole section, such as `schemas`, may have been moved to a file of its own."""
        for step in steps:
            address, _, fragment = located.prose("$ref").partition("#")
            if address and located.at(step).value is None:
                located = self._resource(address, located).at(*_steps(fragment))
            located = located.at(step)
        return located

    def _resource(self, address: str, base: Located) -> Located:
        if self.has_json_schema:
            uri = urljoin(base.prose("$id"), address)
            for file in (base.file, self.root.file):
                for located in self._named(file).get(uri, ()):
                    return located
        parts = urlsplit(address)
        if parts.scheme or parts.netloc:
            raise RemoteReference
        folder = base.file.parent if base.file else self._files.folder
        file = real_path(folder / unquote(parts.path))
        if file not in self._roots:
            self._roots[file] = Located(self._files.read(file, self._report), file, ())
        return self._roots[file]

    def _named(self, file: Path | None) -> dict[str, list[Located]]:
        if file not in self._identified:
            self._identified[file] = {}
            for name, located in _identifiers(self._roots[file]):
                self._identified[file].setdefault(name, []).append(located)
        return self._identified[file]


def _steps(fragment: str) -> list[str]:
    return [unescaped(step) for step in fragment.split("/")[1:]]


def _identifiers(located: Located) -> Iterator[tuple[str, Located]]:
    if not isinstance(located.value, dict | list):  # A whole file may be one number.
        return
    for keyword, sign in (("$id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#")):
        if name := located.prose(keyword):
            yield sign + name, located
    for step, item in (
        located.value.items() if isinstance(located.value, dict) else enumerate(located.value)
    ):
        if isinstance(item, dict | list):
            yield from _identifiers(located.at(step))


def _bad_reference(reference: Located, what: str, remedy: str) -> DescriptionError:
    message = f"{reference.path[-1]} {brief(reference.value, 200)} {what}"
    return DescriptionError("bad-reference", reference, message, remedy)
