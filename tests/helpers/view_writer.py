"""Write a call as a view asks, knowing only what a model would: the view itself."""

import json
import re

import jsonschema

STANDS_FOR = re.compile(r'Stands for the key (".*")\.$', re.MULTILINE)
TO_SEND_NULL = re.compile(r"To send null, write (.*)\.$", re.MULTILINE)


class CannotSay(Exception):
    pass


def written(value, node, root, is_strict):
    """Raises `CannotSay` for a value with keys that the view has no room for."""
    if "$ref" in node:
        return written(value, root["$defs"][node["$ref"].rpartition("/")[2]], root, is_strict)
    text = node.get("description", "")
    if "No value is valid" in text or text == "Sends null.":
        raise CannotSay
    if value is None and (spelling := TO_SEND_NULL.search(text)):
        return json.loads(spelling[1])
    if "anyOf" in node:
        for branch in node["anyOf"]:
            try:
                return written(value, {"description": text} | branch, root, is_strict)
            except CannotSay:
                continue
        raise CannotSay
    kinds = node["type"] if isinstance(node["type"], list) else [node["type"]]
    if "string" in kinds and "Write this as JSON text" in text:
        return json.dumps(value)
    if value is None and ("null" in kinds or node.get("nullable")):
        return None
    if isinstance(value, dict) and "object" in kinds:
        return written_object(value, node, root, is_strict)
    if isinstance(value, list) and "array" in kinds:
        value = [written(item, node["items"], root, is_strict) for item in value]
        node = node | {"items": {}}
    elif "enum" in node and not is_strict:
        labels = (
            [json.dumps(value), value]
            if '"' in "".join(node["enum"])
            else [value, json.dumps(value)]
        )
        value = next((label for label in labels if label in node["enum"]), value)
    if not jsonschema.Draft202012Validator(node).is_valid(value):
        raise CannotSay
    return value


def written_object(value, node, root, is_strict):
    result, rest = {}, dict(value)
    fields = dict(node["properties"])
    overflow = fields.pop("additional_properties", None)
    for name, field in fields.items():
        stands_for = STANDS_FOR.search(field.get("description", ""))
        key = json.loads(stands_for[1]) if stands_for else name
        if key in rest:
            result[name] = written(rest.pop(key), field, root, is_strict)
        elif is_strict and jsonschema.Draft202012Validator(
            field | {"$defs": root.get("$defs", {})}
        ).is_valid(None):
            result[name] = None
        elif name in node["required"]:
            raise CannotSay
    if rest and overflow is None:
        raise CannotSay
    if rest or (overflow and is_strict):
        result["additional_properties"] = json.dumps(rest) if rest else None
    return result
