"""`enum`, `const` and `uniqueItems` by hashing.

For objects, floats and large integers, the validator compares every pair.
"""

from collections.abc import Callable, Hashable
from typing import Any

from toolmint._json import whole_number

Test = Callable[[Any], bool]

SHORT = 16
"""Up to so many values, comparing with each is no slower than a lookup."""


def identity(value: Any) -> Hashable:
    """Equal for two values exactly when JSON Schema calls them equal."""
    if isinstance(value, str | bool) or value is None:
        return value
    if isinstance(value, dict):
        return frozenset((name, identity(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(identity, value))
    # As text, since numbers can be chosen so that all their hashes collide.
    number = whole_number(value)
    return int, hex(number) if isinstance(number, int) else repr(number)


def among(values: list[Any]) -> Test:
    keys = set(map(identity, values))
    unlisted = {dict, list} - set(map(type, values))
    return lambda value: type(value) not in unlisted and identity(value) in keys


def all_differ(value: Any) -> bool:
    if not isinstance(value, list):
        return True
    # The usual case. What differs in Python differs in JSON, though 1 and True do not.
    if len(value) <= SHORT and sum(map(value.count, value)) == len(value):
        return True
    return len(set(map(identity, value))) == len(value)


def keyword(test_for: Callable[[Any, dict[str, Any]], Test]) -> type:
    """A keyword for the validator, from a function of its value and the schema around it."""

    class CustomKeyword:
        def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: Any) -> None:
            self._test = test_for(value, parent_schema)

        def validate(self, instance: Any) -> None:
            if not self._test(instance):
                raise ValueError("does not match its schema")

    return CustomKeyword


HASHED = {
    "const": keyword(lambda rule, _: among([rule])),
    "enum": keyword(lambda rule, _: among(rule)),
    "uniqueItems": keyword(lambda rule, _: lambda value: not rule or all_differ(value)),
}
