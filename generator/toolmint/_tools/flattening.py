"""Make the fields of an operation's body arguments of their own, if it is a plain object."""

from typing import Any

from toolmint._schema.graph import certain
from toolmint._schema.keywords import Node, is_rule
from toolmint._schema.queries import declarations, json_types, named_keys, required_keys

from .binding import with_new_root

_PLAIN = {"type", "properties", "required", "additionalProperties", "allOf", "$ref"}


def flattened_body(
    root: dict[str, Any], http: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tool's schema and its `http`. Each call makes the request that its fields made before."""
    body = root.get("properties", {}).get("body", False)
    parts = certain(root, [body])
    if http.get("body", {}).get("as") in (None, "text", "binary") or not _is_plain(parts):
        return root, http
    arguments = {key: rule for key, rule in root["properties"].items() if key != "body"}
    names = _names(named_keys(parts), set(arguments))
    arguments |= {name: _rule(declarations(key, parts)) for key, name in names.items()}
    needed = [names[key] for key in required_keys(parts)]
    required = [key for key in root.get("required", ()) if key != "body"]
    is_required = "body" in root.get("required", ())
    # A body that may be left out needs its fields only if it is sent.
    needs = {name: [each for each in needed if each != name] for name in names.values()}
    needs = {} if is_required else {name: others for name, others in needs.items() if others}
    top = {name: value for name, value in root.items() if name not in ("$defs", "required")}
    top["properties"] = arguments
    # An undeclared key must not pass for an optional parameter, or for a whole body.
    is_clear = root["properties"].keys() - {"body"} <= {*required} and (is_required or not needed)
    is_open = is_clear and not any(map(_is_closed, parts))
    if is_open:
        top.pop("additionalProperties", None)
    more = {
        "required": required + needed * is_required,
        "dependentRequired": top.get("dependentRequired", {}) | needs,
    }
    top |= {name: value for name, value in more.items() if value}
    places = {
        name: {"in": "body"} | ({} if name == key else {"name": key}) for key, name in names.items()
    }
    flags = {"required": is_required and not needed, "takes_undeclared": is_open}
    wire = {
        "parameters": http.get("parameters", {}) | places,
        "body": http["body"] | {flag: True for flag, is_set in flags.items() if is_set},
    }
    order = ["method", "path", "parameters", *http]
    http = {key: value for key in order if (value := (http | wire)[key])}
    return with_new_root(root, top, root.get("$defs", {})), http


def _is_plain(parts: list[dict[str, Any]]) -> bool:
    """An object of named fields, with no rule on several of them, or on other keys."""
    keys = set(named_keys(parts))
    is_map = any(part.get("additionalProperties", {}) not in (True, False, {}) for part in parts)
    closed = [part for part in parts if _is_closed(part)]
    is_whole = all(keys <= {*part.get("properties", ())} for part in closed)
    is_typed = any("type" in part for part in parts)
    is_object = set(json_types(parts)) - {"null"} == {"object"} or not is_typed
    has_other_rules = any(is_rule(name) and name not in _PLAIN for part in parts for name in part)
    return bool(keys or closed) and is_whole and is_object and not (is_map or has_other_rules)


def _is_closed(part: dict[str, Any]) -> bool:
    return part.get("additionalProperties") is False


def _names(keys: list[str], taken: set[str]) -> dict[str, str]:
    """A parameter keeps its name, and the field gets its place as a suffix."""
    names, used = {}, {*taken, *keys}
    for key in keys:
        names[key] = key
        if key in taken:
            names[key] = f"{key}_body"
            while names[key] in used:
                names[key] += "_"
            used.add(names[key])
    return names


def _rule(rules: list[Node]) -> Node:
    return rules[0] if len(rules) == 1 else {"allOf": rules} if rules else {}
