"""Turn a source schema into the enforced form.

That form is self-contained draft 2020-12. Its only references are `#` and `#/$defs/NAME`, so
later stages need to know nothing of drafts, anchors, dynamic scope or other files.
"""

from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jsonschema_rs
from toolmint._documents import limits
from toolmint._documents.files import BadReference, ProjectFiles, RemoteReference
from toolmint._json import Path as JsonPath
from toolmint._json import copy_json, pointer
from toolmint._problems import Report
from toolmint._schema.keywords import KEYWORDS, Node, SchemaDraft, map_subschemas
from toolmint._schema.validators import compile_schema
from toolmint._text import brief, cut

from ..parts import SourceSchema
from .references import RECURSIVE_ANCHOR, Place, References
from .relax import break_loops, mark, relaxed
from .repairs import enforceable, is_names, repaired, upgraded, with_null_allowed

UNNAMED = "at."
"""Starts the name of a definition that the source pointed at but never named."""

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_DRAFT_URIS = {
    SchemaDraft.V6: "http://json-schema.org/draft-06/schema#",
    SchemaDraft.V7: "http://json-schema.org/draft-07/schema#",
    SchemaDraft.V2019: "https://json-schema.org/draft/2019-09/schema",
    SchemaDraft.V2020: "https://json-schema.org/draft/2020-12/schema",
}
_Scope = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Enforced:
    schema: dict[str, Any]
    strict_integers: bool = False
    enforce_formats: bool = False
    notes: tuple[str, ...] = ()
    """What could not be enforced at the root, where a description does not reach the model."""


class _TooManySubschemas(Exception):
    pass


def normalise(
    source: SourceSchema,
    file: Path | None,
    files: ProjectFiles,
    report: Report,
    *,
    enforce_formats: bool = False,
) -> Enforced | None:
    """Return the enforced form, or `None` after reporting errors."""
    root = copy_json(source.contents)
    if isinstance(root, bool):
        root = {} if root else {"not": {}}
    if not isinstance(root, dict):
        message = f"the schema must be an object, not {brief(root)}"
        report.add("bad-schema", message, "Write it as a JSON Schema object.", source.path)
        return None
    own = Report(report.file, report.tool)
    linker = _Linker(References(root, file, source.path, files, own), root)
    try:
        schema = linker.link()
        break_loops(schema, own, source.path)
    except _TooManySubschemas:
        message = f"the schema has over {limits.MAX_SUBSCHEMAS:,} subschemas"
        own.add("over-limit", message, "Exclude the tool, or simplify it.", source.path)
    report.problems.extend(own.problems)
    if own.failed:
        return None
    schema, notes = relaxed(schema)
    draft = linker.draft
    if draft and linker.fits(draft) and not enforce_formats:
        schema = {"$schema": _DRAFT_URIS[draft], **schema}
    try:
        compile_schema(schema, validate_formats=enforce_formats)
    except (jsonschema_rs.ValidationError, ValueError) as error:
        message = f"the validator refuses the schema: {cut(str(error).splitlines()[0], 200)}"
        report.add("bad-schema", message, "Correct it in the file or with a patch.", source.path)
        return None
    return Enforced(schema, draft is SchemaDraft.V4 and linker.has_integers, enforce_formats, notes)


class _Linker:
    """Repairs and upgrades each reachable subschema, and points references into one `$defs`."""

    def __init__(self, references: References, root: dict[str, Any]) -> None:
        self.draft = references.place(root).draft
        self.has_integers = False
        self._references = references
        self._root = root
        self._keywords: set[str] = set()
        self._drafts: set[SchemaDraft | None] = set()
        self._anchored: dict[int, Node] = {}
        self._converted: dict[tuple[int, _Scope], dict[str, Any]] = {}
        self._names: dict[tuple[int, _Scope], str] = {}
        self._taken: set[str] = set()
        self._pending: deque[tuple[str, Any, _Scope]] = deque()

    def link(self) -> dict[str, Any]:
        root = self._convert(self._root, ())
        definitions: dict[str, Node] = {}
        while self._pending:
            name, target, scope = self._pending.popleft()
            definitions[name] = target if isinstance(target, bool) else self._convert(target, scope)
        if not definitions:
            return root
        moved = {id(node): name for name, node in definitions.items() if isinstance(node, dict)}

        def hoist(_: JsonPath, node: Node) -> Node:
            if id(node) in moved:
                return {"$ref": reference_to(moved[id(node)])}
            return node if isinstance(node, bool) else map_subschemas(node, hoist)

        hoisted = {
            name: node if isinstance(node, bool) else map_subschemas(node, hoist)
            for name, node in sorted(definitions.items())
        }
        return {**map_subschemas(root, hoist), "$defs": hoisted}

    def fits(self, draft: SchemaDraft) -> bool:
        """Whether the result means the same under the source's `$schema`, which can then stay."""
        if draft is SchemaDraft.V2020:
            return True
        # The validator would enforce the content keywords under the older drafts.
        if draft is SchemaDraft.V4 or self._keywords & {"contentEncoding", "contentMediaType"}:
            return False
        known = self._keywords & KEYWORDS.keys()
        return self._drafts == {draft} and all(KEYWORDS[name].since <= draft for name in known)

    def _convert(self, source: dict[str, Any], scope: _Scope) -> dict[str, Any]:
        place = self._references.place(source)
        scope = self._entered(place, scope)
        key = (id(source), scope)
        if key not in self._converted:
            if len(self._converted) >= limits.MAX_SUBSCHEMAS:
                raise _TooManySubschemas
            self._converted[key] = self._translate(source, place, scope)
        return self._converted[key]

    def _translate(self, source: dict[str, Any], place: Place, scope: _Scope) -> dict[str, Any]:
        def complain(code: str, message: str, remedy: str, steps: JsonPath) -> None:
            place.report.add(code, message, remedy, (*place.path, *steps))

        def convert_child(steps: JsonPath, child: Any) -> Any:
            if isinstance(child, dict):
                return self._convert(child, scope)
            if child == [] and steps[0] == "properties":  # As PHP writes an empty object.
                complain("repaired-keyword", "[] was read as any value", "Write {}.", steps)
                return {}
            if not isinstance(child, bool) and not (steps[0] == "dependencies" and is_names(child)):
                message = f"expected a schema, found {brief(child)}"
                remedy = 'Write a schema such as {"type": "string"}, or move the key up a level.'
                complain("bad-schema", message, remedy, steps)
                return True
            return child

        node = map_subschemas(repaired(source, place.draft, complain), convert_child)
        node = upgraded(node, place.draft)
        _check_patterns(node, place)
        _check_enum(node, place)
        self._link_references(node, place, scope)
        self._keywords |= node.keys()
        self._drafts.add(place.draft)
        self.has_integers |= "integer" in node.get("type", ())
        return with_null_allowed(node) if node.pop("nullable", False) else node

    def _entered(self, place: Place, scope: _Scope) -> _Scope:
        """Bind the dynamic anchors of this resource, unless an outer one has done so."""
        anchors = self._references.dynamic_anchors.get(place.base_uri)
        if not anchors:
            return scope
        self._anchored |= {id(node): node for node in anchors.values()}
        return tuple(sorted(({n: id(node) for n, node in anchors.items()} | dict(scope)).items()))

    def _link_references(self, node: dict[str, Any], place: Place, scope: _Scope) -> None:
        links = []
        for keyword in (name for name in _REFERENCES if name in node):
            reference, path = node[keyword], (*place.path, keyword)
            if keyword != "$ref":
                del node[keyword]
            try:
                links.append(self._link_to(self._target(keyword, reference, place, scope), scope))
            except RemoteReference:
                construct = f"remote {keyword} {brief(reference, 200)}"
                remedy = "Save that schema in the project and refer to the file."
                place.report.add("not-enforced", f"{construct} is not fetched", remedy, path)
                mark(node, construct, hides_members=True)
            except BadReference as error:
                message = f"{keyword} {brief(reference, 200)} {error.message}"
                place.report.add("bad-reference", message, error.remedy, path)
        if not links:
            node.pop("$ref", None)
            return
        node["$ref"], *others = links
        if others:
            node["allOf"] = [*node.get("allOf", ()), *({"$ref": link} for link in others)]

    def _target(self, keyword: str, reference: str, place: Place, scope: _Scope) -> Node:
        target = self._references.lookup(reference, place)
        if isinstance(target, bool):
            return target
        if not isinstance(target, dict):
            raise BadReference(f"leads to {brief(target)}, not to a schema", "Correct it.")
        name = None
        if keyword == "$recursiveRef" and target.get("$recursiveAnchor") is True:
            name = RECURSIVE_ANCHOR
        elif (
            keyword == "$dynamicRef" and target.get("$dynamicAnchor") == reference.partition("#")[2]
        ):
            name = target["$dynamicAnchor"]
        outermost = next((anchor for bound, anchor in scope if bound == name), None)
        return target if outermost is None else self._anchored[outermost]

    def _link_to(self, target: Node, scope: _Scope) -> str:
        if isinstance(target, bool):
            scope, name = (), f"{UNNAMED}{brief(target)}"
        else:
            place = self._references.place(target)
            scope, name = self._entered(place, scope), definition_name(place.path, place.file)
            if target is self._root:
                return "#"
        if (id(target), scope) not in self._names:
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._names[id(target), scope] = name
            self._pending.append((name, target, scope))
        return reference_to(self._names[id(target), scope])


def reference_to(name: str) -> str:
    return "#/$defs" + quote(pointer([name]), safe="/$")


def definition_name(path: JsonPath, file: Path | None) -> str:
    if path[-2:-1] in (("$defs",), ("definitions",), ("schemas",)) or len(path) == 1:
        return str(path[-1])
    if not path and file:
        return file.name.partition(".")[0]
    return UNNAMED + ".".join(str(step) for step in path[1:] if step != "properties")


def _check_patterns(node: dict[str, Any], place: Place) -> None:
    def usable(pattern: str, *steps: str) -> str | None:
        spelling = enforceable(pattern)
        if spelling is None:
            construct = f"pattern {brief(pattern, 200)}"
            remedy = "Rewrite it as a JavaScript regular expression."
            path = (*place.path, *steps)
            place.report.add("not-enforced", f"{construct} does not compile", remedy, path)
            mark(node, construct, hides_members=steps[0] == "patternProperties")
        return spelling

    if "pattern" in node:
        node["pattern"] = usable(node["pattern"], "pattern")
        if node["pattern"] is None:
            del node["pattern"]
    for pattern, rule in list(node.get("patternProperties", {}).items()):
        spelling = usable(pattern, "patternProperties", pattern)
        if spelling == pattern:
            continue
        del node["patternProperties"][pattern]
        if spelling is not None:
            same = node["patternProperties"].get(spelling)
            node["patternProperties"][spelling] = rule if same is None else {"allOf": [same, rule]}
        elif "additionalProperties" in node:
            # Any undeclared key might be one that the pattern matches.
            node["additionalProperties"] = {"anyOf": [node["additionalProperties"], rule]}


def _check_enum(node: dict[str, Any], place: Place) -> None:
    if "enum" in node and "type" in node:
        validator = compile_schema({"type": node["type"]})
        if not any(map(validator.is_valid, node["enum"])):
            message = f"no value in the enum has the type {brief(node['type'])}, so none is valid"
            remedy = "Correct the type, or for an array move the enum into items."
            place.report.add("unsatisfiable", message, remedy, (*place.path, "enum"))
