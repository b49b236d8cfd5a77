"""Build the payload of each provider's own LangChain class, offline, and check it.

The checks are written from the providers' documented rules, apart from toolmint's own table.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI

Schema = dict[str, Any]

_NAMES = {"anthropic": r"[A-Za-z0-9_.-]{1,64}", "gemini": r"[A-Za-z_][A-Za-z0-9_]{0,63}"}
_STRICT_KEYWORDS = set(
    "type description enum const anyOf properties required additionalProperties items pattern "
    "format multipleOf minimum maximum exclusiveMinimum exclusiveMaximum minItems maxItems "
    "$ref $defs $schema title".split()
)


@cache
def _model(provider: str) -> Any:
    options: dict[str, Any] = {"api_key": "unused", "base_url": "http://127.0.0.1:9"}
    if provider == "anthropic":
        return ChatAnthropic(model_name="claude-sonnet-4-5", **options)
    if provider == "gemini":
        return ChatGoogleGenerativeAI(model="gemini-2.5-flash", **options)
    return ChatOpenAI(model="gpt-4o", **options)


def sent_schemas(provider: str, tools: Sequence[BaseTool]) -> dict[str, Schema]:
    """Each tool's parameters in the request that would be sent. Nothing is sent."""
    model, messages = _model(provider), [HumanMessage("Hello.")]
    with warnings.catch_warnings(action="ignore"):
        bound = model.bind_tools(tools, **({"strict": True} if provider == "openai-strict" else {}))
    if provider == "gemini":
        (group,) = model._prepare_request(messages, **bound.kwargs)["config"].tools
        dumped = group.model_dump(mode="json", by_alias=True, exclude_none=True)
        return {each["name"]: each.get("parameters", {}) for each in dumped["functionDeclarations"]}
    sent = model._get_request_payload(messages, **bound.kwargs)["tools"]
    if provider == "anthropic":
        return {each["name"]: each["input_schema"] for each in sent}
    return {each["function"]["name"]: each["function"]["parameters"] for each in sent}


def nodes(schema: Any, depth: int = 0) -> Iterator[tuple[Schema, int]]:
    """Each subschema, with the number of objects and arrays that it is inside."""
    if isinstance(schema, dict):
        yield schema, depth
        for keyword in ("anyOf", "oneOf", "allOf"):
            for branch in schema.get(keyword, ()):
                yield from nodes(branch, depth)
        for definition in schema.get("$defs", {}).values():
            yield from nodes(definition, depth)
        held = [schema.get("items"), schema.get("additionalProperties")]
        for child in [*schema.get("properties", {}).values(), *held]:
            yield from nodes(child, depth + 1)


def broken_rules(provider: str, schema: Schema) -> set[str]:
    found, every = set(), list(nodes(schema))
    if schema.keys() & {"anyOf", "oneOf", "allOf", "not", "enum"}:
        found.add("a union at the root")
    if schema and str(schema.get("type")).lower() != "object":
        found.add("the root is not an object")
    for node, depth in every:
        kinds, keys = str(node.get("type")).lower(), node.get("properties", {})
        if not all(re.fullmatch(_NAMES.get(provider, "(?s).*"), key) for key in keys):
            found.add("a forbidden property name")
        if provider != "anthropic" and "array" in kinds and "items" not in node:
            found.add("an array without items")
        if provider == "gemini":
            if depth and "object" in kinds and not keys:
                found.add("an object without properties")
            if not set(node.get("required", ())) <= keys.keys():
                found.add("a required key that is not declared")
            if "enum" in node and (kinds != "string" or "" in node["enum"]):
                found.add("an enum that is not of non-empty strings")
        if provider == "openai-strict":
            found |= {f"the keyword {name}" for name in node.keys() - _STRICT_KEYWORDS}
            if not node.keys() & {"type", "anyOf", "$ref"}:
                found.add("a node without a type")
            is_closed = node.get("additionalProperties") is False
            if "object" in kinds and not (is_closed and set(node.get("required", ())) == set(keys)):
                found.add("an open object, or an optional key")
            if depth > 10:
                found.add("too deep")
    for keyword, limit in (("properties", 5000), ("enum", 1000)):
        if provider == "openai-strict" and sum(len(n.get(keyword, ())) for n, _ in every) > limit:
            found.add(f"too many in {keyword}")
    return found


def outline(schema: Schema, path: str = "") -> Iterator[tuple[str, str]]:
    """What a schema in Gemini's dialect says of each place, however its unions are spelt."""
    for branch in schema.get("anyOf", ()):
        yield from outline(branch, path)
    if schema.get("nullable"):
        yield path, "null"
    if "type" in schema:
        yield path, f"{schema['type'].lower()} {schema.get('enum')} {schema.get('required') or []}"
    for key, child in schema.get("properties", {}).items():
        yield from outline(child, f"{path}.{key}")
    if "items" in schema:
        yield from outline(schema["items"], f"{path}[]")
