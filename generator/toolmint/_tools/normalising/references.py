"""Resolve one schema's references: within itself, and to files under the project folder."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit
from urllib.request import url2pathname

from referencing import Anchor, Registry, Specification
from referencing.exceptions import Unresolvable
from toolmint._documents.files import (
    BadReference,
    ProjectFiles,
    RemoteReference,
    display,
    real_path,
)
from toolmint._json import Path as JsonPath
from toolmint._json import copy_json
from toolmint._problems import Report
from toolmint._schema.keywords import SchemaDraft, subschemas
from toolmint._text import brief

RECURSIVE_ANCHOR = ""
"""The name under which draft 2019-09's nameless dynamic anchor is kept."""

_DRAFT_URI = re.compile(r"https?://json-schema\.org/draft[-/]0?(\d+)(-\d\d)?/(hyper-)?schema#?")
_DRAFTS = {str(draft.value): draft for draft in SchemaDraft} | {"5": SchemaDraft.V4}


@dataclass(frozen=True)
class Place:
    """Where an object stands in the source, and what is in force there."""

    report: Report
    file: Path | None
    path: JsonPath
    base_uri: str
    draft: SchemaDraft | None


class References:
    def __init__(
        self, root: Any, file: Path | None, path: JsonPath, files: ProjectFiles, report: Report
    ) -> None:
        self.dynamic_anchors: dict[str, dict[str, Any]] = {}
        self._files = files
        self._places: dict[int, Place] = {}
        self._anchors: dict[str, dict[str, Any]] = {}
        self._registry: Registry[Any] = Registry()
        # The query keeps `#/...` inside this tool, while `other.json` starts from its file.
        uri = (real_path(file) if file else files.folder / "tool").as_uri() + "?tool"
        self._add(root, Place(report, file, path, uri, None))

    def place(self, node: dict[str, Any]) -> Place:
        return self._places[id(node)]

    def lookup(self, reference: str, origin: Place) -> Any:
        try:
            uri, fragment = self._document_of(reference, origin)
            return self._registry.resolver(uri).lookup(f"#{fragment}").contents
        except (Unresolvable, ValueError, TypeError):
            remedy = "Define it in the schema or beside the tools, or correct the reference."
            raise BadReference("leads nowhere", remedy) from None

    def _document_of(self, reference: str, origin: Place) -> tuple[str, str]:
        if reference.startswith("#"):
            return origin.base_uri, reference[1:]
        uri, fragment = urldefrag(urljoin(origin.base_uri, reference))
        if uri in self._registry:
            return uri, fragment
        path = self._local_file(reference, uri, origin)
        uri = path.as_uri()
        if uri not in self._registry:
            document = copy_json(self._files.read(path, origin.report))
            report = origin.report.at(display(path), origin.report.tool)
            self._add(document, Place(report, path, (), uri, origin.draft))
        return uri, fragment

    def _local_file(self, reference: str, uri: str, origin: Place) -> Path:
        target = urlsplit(uri)
        if target.scheme == "file" and not target.netloc:
            return real_path(Path(url2pathname(target.path)))
        # A schema whose $id is a web address still has its neighbours beside it on disk.
        written = urlsplit(reference)
        if origin.file and not written.scheme and not written.netloc:
            neighbour = origin.file.parent / unquote(written.path)
            if os.path.isfile(neighbour):
                return real_path(neighbour)
        raise RemoteReference

    def _add(self, document: Any, place: Place) -> None:
        resources = {place.base_uri: document}
        self._index(document, place, resources, is_schema=True)
        for uri, contents in resources.items():
            # A document is known by its file and by its $id; both have the same anchors.
            own = self._places[id(contents)].base_uri if isinstance(contents, dict) else uri
            resource = _specification(self._anchors.get(own, {})).create_resource(contents)
            self._registry = self._registry.with_resource(uri, resource).crawl()

    def _index(self, value: Any, place: Place, resources: dict[str, Any], is_schema: bool) -> None:
        """Record every object's place: a pointer may lead into a keyword that is unknown here."""
        if isinstance(value, dict):
            if is_schema:
                place = self._identify(value, place, resources)
                for steps, child in subschemas(value):
                    self._index(child, _below(place, steps), resources, is_schema=True)
            self._places[id(value)] = place
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(item, dict | list) and id(item) not in self._places:
                    self._index(item, _below(place, (key,)), resources, is_schema=False)

    def _identify(self, node: dict[str, Any], place: Place, resources: dict[str, Any]) -> Place:
        if isinstance(node.get("$schema"), str):
            place = replace(place, draft=_declared_draft(node["$schema"], place))
        draft, names = place.draft, [node.get("$anchor"), node.get("$dynamicAnchor")]
        identifier = node.get("id" if draft is SchemaDraft.V4 else "$id")
        if draft is None and str(node.get("id")).startswith("#"):
            identifier = identifier or node["id"]
        if isinstance(identifier, str) and not (
            draft and draft <= SchemaDraft.V7 and "$ref" in node
        ):
            address, _, fragment = identifier.partition("#")
            names.append(fragment)
            if address and (uri := _joined(place.base_uri, address)) not in resources:
                place = replace(place, base_uri=uri)
                resources[uri] = node
        for name in names:
            if name and isinstance(name, str):
                self._anchors.setdefault(place.base_uri, {}).setdefault(name, node)
        dynamic = RECURSIVE_ANCHOR if node.get("$recursiveAnchor") is True else names[1]
        if isinstance(dynamic, str):
            self.dynamic_anchors.setdefault(place.base_uri, {}).setdefault(dynamic, node)
        return place


def _below(place: Place, steps: JsonPath) -> Place:
    return Place(place.report, place.file, (*place.path, *steps), place.base_uri, place.draft)


def _joined(base: str, address: str) -> str:
    try:
        return urljoin(base, address)
    except ValueError:
        return address


def _declared_draft(uri: str, place: Place) -> SchemaDraft | None:
    match, path = _DRAFT_URI.fullmatch(uri), (*place.path, "$schema")
    if match and match[1] in _DRAFTS:
        return _DRAFTS[match[1]]
    remedy = "Declare a draft from 4 to 2020-12."
    if match:
        place.report.add("bad-schema", f"draft {match[1]} is not supported", remedy, path)
    else:
        message = f"$schema {brief(uri)} names no known draft, and was read as absent"
        place.report.add("ignored-keyword", message, remedy, path)
    return None


def _specification(anchors: dict[str, Any]) -> Specification[Any]:
    """The library's own specifications assume a valid schema of one draft; ours is indexed."""
    return Specification(  # type: ignore[call-arg]  # mypy cannot see the library's fields.
        name="indexed",
        id_of=lambda contents: None,
        subresources_of=lambda contents: [],
        anchors_in=lambda specification, contents: [
            Anchor(name, specification.create_resource(node))  # type: ignore[call-arg]
            for name, node in anchors.items()
        ],
        maybe_in_subresource=lambda segments, resolver, subresource: resolver,
    )
