"""Tell what only describes, in tools or an OpenAPI description, from what they depend on."""

from collections.abc import Callable
from functools import partial
from typing import Any

from toolmint._json import Path
from toolmint._schema.keywords import KEYWORDS, Holds

Change = Callable[[Any, Path, bool], Any]
"""Gets a key or a scalar, its place, and whether it is a key, name, reference or rule."""

_SAMPLES = {"default", "example", "examples", "x-example", "x-examples"}
_PROSE = {"title", "description", "$comment"}
_FIXED = (KEYWORDS.keys() - _PROSE - _SAMPLES) | set("""
    name x-mcp-header operationId operationRef tags in style collectionFormat host basePath
    consumes produces contentType propertyName discriminator
    """.split())
_FIXED_THROUGHOUT = {"enum", "const", "security", "mapping"}
# Their keys are names that an author chose, so one may be "default" or "description".
_BY_NAME = {
    name for name, each in KEYWORDS.items() if each.holds in (Holds.SCHEMA_MAP, Holds.NAMES_MAP)
} | set(
    """
    paths webhooks pathItems callbacks schemas parameters requestBodies responses headers links
    content encoding variables securitySchemes securityDefinitions
    """.split()
)


def map_texts(value: Any, change: Change, path: Path = (), is_fixed: bool = False) -> Any:
    """Copy a JSON value, with `change` applied to each key and each scalar."""
    if isinstance(value, list):
        return [map_texts(item, change, (*path, i), is_fixed) for i, item in enumerate(value)]
    if not isinstance(value, dict):
        return change(value, path, is_fixed)
    return {
        change(key, (*path, key), True): _member(key, item, change, (*path, key))
        for key, item in value.items()
    }


def _member(key: str, value: Any, change: Change, path: Path) -> Any:
    if key == "examples" and isinstance(value, dict):  # OpenAPI names these, and refers to them.
        return _by_name(value, change, path, _example)
    if key in _SAMPLES or key in _FIXED_THROUGHOUT:
        return _throughout(value, change, path, is_fixed=key in _FIXED_THROUGHOUT)
    if key in _BY_NAME and isinstance(value, dict):
        return _by_name(value, change, path, partial(map_texts, is_fixed=True))
    is_address = key == "url" and path[-3:-2] == ("servers",)
    return map_texts(value, change, path, key in _FIXED or is_address)


def _by_name(
    table: dict[str, Any], change: Change, path: Path, read: Callable[[Any, Change, Path], Any]
) -> dict[str, Any]:
    return {change(k, (*path, k), True): read(v, change, (*path, k)) for k, v in table.items()}


def _example(value: Any, change: Change, path: Path) -> Any:
    if isinstance(value, dict) and "$ref" in value:
        return map_texts(value, change, path)
    return _throughout(value, change, path, is_fixed=False)


def _throughout(value: Any, change: Change, path: Path, *, is_fixed: bool) -> Any:
    """In plain data, no key is a keyword."""
    if isinstance(value, list):
        return [_throughout(item, change, path, is_fixed=is_fixed) for item in value]
    if not isinstance(value, dict):
        return change(value, path, is_fixed)
    return {
        change(key, path, is_fixed): _throughout(item, change, path, is_fixed=is_fixed)
        for key, item in value.items()
    }
