"""Check one schema object, repair the mistakes that have one meaning, and upgrade its draft."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import jsonschema_rs
from toolmint._json import Path
from toolmint._schema.keywords import (
    JSON_TYPES,
    KEYWORDS,
    Holds,
    SchemaDraft,
    Treatment,
    holds_key,
    is_rule,
    type_meaning,
)
from toolmint._schema.queries import listed_types
from toolmint._schema.validators import compile_schema
from toolmint._text import brief

Complain = Callable[[str, str, str, Path], None]
"""Takes a code, a message, a remedy and a path within the schema object."""

_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_EMPTY = {Holds.SCHEMA_MAP: dict, Holds.NAMES_MAP: dict, Holds.NAMES: list}
_FIX = "Correct it in the file or with a patch."

_CAN_REFUSE_NULL = ("$ref", "allOf", "anyOf", "oneOf", "not", "if", "const")

_TOKEN = re.compile(
    r"""(?P<set>\[(?:\\.|[^\]\\])*\])
      | \\[pPu]\{[^}]*\} | \\.
      | \{[0-9]*,?[0-9]*\}
      | .""",
    re.DOTALL | re.VERBOSE,
)
_SET_MEMBER = re.compile(r"\\.|.", re.DOTALL)
_CLASS_ESCAPES = {rf"\{letter}" for letter in "dDsSwW"}
_RESPELLED = {"[^]": r"[\s\S]", "[]": r"[^\s\S]", r"\Z": "$", "{": r"\{", "}": r"\}", "{}": r"\{\}"}
_RESPELLED |= {r"\<": "<", r"\>": ">"}
# The validator would take these for word boundaries, and for a count with spaces in it.
_MISREAD = re.compile(r"\\[<>]|\{[0-9,]* [0-9, ]*\}")


def repaired(
    source: dict[str, Any], draft: SchemaDraft | None, complain: Complain
) -> dict[str, Any]:
    """Return a shallow copy that is well formed for its draft. Subschemas are not entered."""
    node = _applicable(source, draft, complain)
    _repair_type(node, complain)
    _repair_required(node, complain)
    _repair_older_forms(node, draft, complain)
    for name, value in list(node.items()):
        if name in KEYWORDS and not _is_well_formed(name, value, draft):
            del node[name]
            _malformed(name, value, complain)
    return node


def _applicable(
    source: dict[str, Any], draft: SchemaDraft | None, complain: Complain
) -> dict[str, Any]:
    """Keep the keywords that say something in this draft."""
    reference_only = draft is not None and draft <= SchemaDraft.V7 and "$ref" in source
    node = {}
    for name, value in source.items():
        keyword = KEYWORDS.get(name)
        if (
            name == "id"
            and isinstance(value, str)
            and (draft is SchemaDraft.V4 or value[:1] == "#")
        ):
            keyword = KEYWORDS["$id"]
        if keyword is None or name == "contentSchema":
            # References in unknown places would be left dangling.
            if not holds_key(value, "$ref") and name != "components":
                node[name] = value
        elif keyword.treatment is Treatment.RESOLVED:
            continue
        elif value is None and name not in ("const", "default", "type"):
            complain("repaired-keyword", f"{name}: null was read as absent", "Remove it.", (name,))
        elif value in ([], {}) and type(value) is not _EMPTY.get(keyword.holds, type(value)):
            message = f"{name}: {brief(value)} was read as absent"  # PHP and Lua mix the two up.
            complain("repaired-keyword", message, "Remove it.", (name,))
        elif draft and not keyword.since <= draft <= keyword.until:
            message = f"{name} is not a keyword of draft {draft}, so it is not enforced"
            complain("ignored-keyword", message, "Declare the right draft in $schema.", (name,))
        elif reference_only and is_rule(name) and name not in ("$ref", "nullable"):
            if name != "type":  # Nearly always the target's own type, repeated.
                message = f"draft {draft} ignores {name} beside $ref"
                complain("ignored-keyword", message, "Put the $ref in an allOf.", (name,))
        else:
            node[name] = value
    return node


def _repair_type(node: dict[str, Any], complain: Complain) -> None:
    if "type" not in node or node["type"] in JSON_TYPES:
        return
    declared = node["type"]
    meanings = []
    for spelling in declared if isinstance(declared, list) and declared else [declared]:
        meaning = type_meaning(spelling) if isinstance(spelling, str) else None
        if spelling is None and isinstance(declared, list):
            meaning = "null"  # YAML reads an unquoted null so.
        if meaning is None:
            remedy = f'Use one of {", ".join(JSON_TYPES)}, as quoted text.'
            complain("bad-schema", f"{brief(spelling)} is not a type", remedy, ("type",))
        elif meaning != spelling or meaning == "any":
            read_as = "any value" if meaning == "any" else meaning
            message = f"type {brief(spelling)} was read as {read_as}"
            complain("repaired-type", message, "Use JSON Schema's type names.", ("type",))
        meanings.append(meaning or "any")
    if "any" in meanings:
        del node["type"]
    else:
        node["type"] = list(dict.fromkeys(meanings)) if isinstance(declared, list) else meanings[0]
    if isinstance(declared, str) and declared.isupper():
        _read_gemini_counts(node)


def _read_gemini_counts(node: dict[str, Any]) -> None:
    """Gemini's JSON writes 64-bit integers as text."""
    for name, value in node.items():
        is_count = name in KEYWORDS and KEYWORDS[name].holds is Holds.COUNT
        if is_count and isinstance(value, str) and value.isdecimal() and len(value) < 20:
            node[name] = int(value)


def _repair_required(node: dict[str, Any], complain: Complain) -> None:
    remedy = "List the name in the parent's required instead."
    if isinstance(node.get("required"), bool):
        message = f"required: {brief(node.pop('required'))} on a property was moved to its parent"
        complain("repaired-keyword", message, remedy, ("required",))
    listed, properties = node.get("required", []), node.get("properties")
    if not is_names(listed):
        return
    if len(set(listed)) < len(listed):
        complain("repaired-keyword", "required repeats a name", "List it once.", ("required",))
    flagged = [
        name
        for name, rule in (properties.items() if isinstance(properties, dict) else ())
        if isinstance(rule, dict) and rule.get("required") is True
    ]
    if listed or flagged:
        node["required"] = list(dict.fromkeys([*listed, *flagged]))


def _repair_older_forms(
    node: dict[str, Any], draft: SchemaDraft | None, complain: Complain
) -> None:
    remedy = "Declare the draft in $schema."
    for name, bound in _BOUNDS.items():
        if not isinstance(node.get(name), bool) or draft not in (None, SchemaDraft.V4):
            continue
        if draft is None:
            complain("repaired-keyword", f"a boolean {name} was read as draft 4", remedy, (name,))
        if node.pop(name) and bound in node:
            node[name] = node.pop(bound)
    if isinstance(node.get("items"), list) and draft is None:
        if "prefixItems" in node:
            message = "items is a list, and there is a prefixItems too"
            complain("bad-schema", message, "Keep one of them.", ("items",))
        complain("repaired-keyword", "a list in items was read as a tuple", remedy, ("items",))


def _is_well_formed(name: str, value: Any, draft: SchemaDraft | None) -> bool:
    if name == "items" and isinstance(value, list):
        return draft is not SchemaDraft.V2020
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    match KEYWORDS[name].holds:
        case Holds.SCHEMA:
            return isinstance(value, dict | bool)
        case Holds.SCHEMAS:
            return isinstance(value, list) and bool(value)
        case Holds.SCHEMA_MAP:
            return isinstance(value, dict)
        case Holds.NAMES:
            return is_names(value)
        case Holds.NAMES_MAP:
            return isinstance(value, dict) and all(map(is_names, value.values()))
        case Holds.NUMBER:
            return is_number
        case Holds.POSITIVE:
            return is_number and value > 0
        case Holds.COUNT:
            return is_number and value >= 0 and value == int(value)
        case Holds.TEXT:
            return isinstance(value, str)
        case Holds.FLAG:
            return isinstance(value, bool)
        case Holds.LIST:
            return isinstance(value, list)
        case Holds.ANYTHING:
            return True


def _malformed(name: str, value: Any, complain: Complain) -> None:
    message = f"{name} must be {KEYWORDS[name].holds.value}, not {brief(value)}"
    # An object under an annotation's name may be an argument that slipped out of `properties`.
    if is_rule(name) or (isinstance(value, dict) and name != "examples"):
        complain("bad-schema", message, _FIX, (name,))
    else:
        complain("ignored-keyword", f"{message}; it was left out", _FIX, (name,))


def is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def upgraded(node: dict[str, Any], draft: SchemaDraft | None) -> dict[str, Any]:
    """Rewrite a well-formed schema object of an older draft, or of OpenAPI, as draft 2020-12."""
    node = dict(node)
    rest = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        if leading := node.pop("items"):
            node["prefixItems"] = leading
        if rest is not None:
            node["items"] = rest
    for key, dependency in node.pop("dependencies", {}).items():
        name = "dependentRequired" if isinstance(dependency, list) else "dependentSchemas"
        if key in node.get(name, ()):
            node["allOf"] = [*node.get("allOf", ()), {name: {key: dependency}}]
        else:
            node[name] = {**node.get(name, {}), key: dependency}
    if draft is SchemaDraft.V2019 and "contains" in node:
        # Before 2020-12, the items that `contains` matches do not count as evaluated.
        names = [name for name in ("contains", "minContains", "maxContains") if name in node]
        hidden = {"not": {"not": {name: node.pop(name) for name in names}}}
        node["allOf"] = [*node.get("allOf", ()), hidden]
    return node


def with_null_allowed(node: dict[str, Any]) -> dict[str, Any]:
    """Apply OpenAPI's `nullable: true`."""
    if any(name in node for name in _CAN_REFUSE_NULL):
        notes = {
            name: value
            for name, value in node.items()
            if name in KEYWORDS and KEYWORDS[name].treatment is Treatment.ADVISORY
        }
        rules = {name: value for name, value in node.items() if name not in notes}
        return {**notes, "anyOf": [rules, {"type": "null"}]}
    node = dict(node)
    if "type" in node:
        node["type"] = list(dict.fromkeys([*listed_types(node), "null"]))
    if None not in node.get("enum", [None]):
        node["enum"] = [*node["enum"], None]
    return node


@cache
def enforceable(pattern: str) -> str | None:
    """Return the pattern, or one that means the same, if the validator can compile it."""
    if not _MISREAD.search(pattern) and _compiles(pattern):
        return pattern
    respelled = _TOKEN.sub(_respell, pattern)
    return respelled if _compiles(respelled) else None


def _compiles(pattern: str) -> bool:
    try:
        compile_schema({"pattern": pattern})
    except jsonschema_rs.ValidationError:
        return False
    return True


def _respell(token: re.Match[str]) -> str:
    if token[0] in _RESPELLED:
        return _RESPELLED[token[0]]
    if not token["set"]:
        return token[0]
    # In `[\w-.]` the dash is a dash: a class cannot start or end a range.
    members = [m[1] if m in (r"\<", r"\>") else m for m in _SET_MEMBER.findall(token[0])]
    return "".join(
        r"\-" if member == "-" and _CLASS_ESCAPES & {*members[index - 1 : index + 2]} else member
        for index, member in enumerate(members)
    )
