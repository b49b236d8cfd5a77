"""A tool's `http`: how its arguments become a request. A patch may have changed either."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from toolmint._problems import Report
from toolmint._schema.explain import explain
from toolmint._schema.graph import possible
from toolmint._schema.queries import declarations, named_keys
from toolmint._schema.validators import Validators
from toolmint._text import brief, listing

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
VARIABLE = re.compile(r"\{([^{}]+)\}")

PLACES = ("path", "query", "header", "cookie")
"""Of two parameters with one name, the one in the earlier place keeps it."""
STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}


def check_wire(http: Any, arguments: dict[str, Any], report: Report) -> bool:
    """Whether it is well formed, and has a place for each argument."""
    if not _format().whole.is_valid(http):
        for path, message in explain(_format(), http):
            report.add("bad-patch", message, "Correct the patch.", ("http", *path))
        return False
    placed = [*http.get("parameters", ()), *["body"] * ("body" in http)]
    if loose := [key for key in named_keys(possible(arguments, [arguments])) if key not in placed]:
        message = f"the request has no place for {listing(loose)}"
        remedy = 'Also add it under /http/parameters, with a value such as {"in": "query"}.'
        report.add("bad-patch", message, remedy, ("http",))
    return not loose


def warn_of_unbound(names: Sequence[str], arguments: dict[str, Any], report: Report) -> None:
    body = declarations("body", possible(arguments, [arguments]))
    for name in (each for each in names if each in named_keys(possible(arguments, body))):
        message = (
            f"{brief(name)} is bound, but here it is a key of the body, which a model fills in"
        )
        remedy = "Check it in a hook, exclude the tool, or bind it only for others with TOOL:NAME."
        report.add("not-enforced", message, remedy)


@cache
def _format() -> Validators:
    def record(required: list[str], **properties: Any) -> dict[str, Any]:
        closed = {"additionalProperties": False}
        return {"type": "object", "properties": properties, "required": required, **closed}

    def table(values: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": values}

    text, flag = {"type": "string"}, {"type": "boolean"}
    styles = sorted({"tabDelimited", *(style for each in STYLES.values() for style in each)})
    styling = {"style": {"enum": styles}, "explode": flag, "allowReserved": flag}
    parameter = record(
        ["in"], **{"in": {"enum": [*PLACES, "body"]}}, name=text, content=text, **styling
    )
    ways = {"as": {"enum": ["json", "form", "multipart", "text", "binary"]}}
    fields = table(record([], type=text, binary=flag, **styling))
    return Validators(
        record(
            ["method", "path"],
            method={"enum": [method.upper() for method in METHODS]},
            path={"type": "string", "pattern": "^/"},
            parameters=table(parameter),
            body=record(["type", "as"], type=text, fields=fields, **ways),
            idempotency_header={"type": "string", "pattern": "^[A-Za-z0-9_-]+$"},
            idempotency_format={"const": "uuid"},
            accept=text,
        )
    )
