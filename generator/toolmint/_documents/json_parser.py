"""Parse JSON, keeping what a message needs: where a syntax error is, and which keys repeat."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from toolmint._json import Path as JsonPath
from toolmint._text import brief

_NEXT_VALUE = re.compile(r"[^ \t\r\n]")


class Unparsable(Exception):
    def __init__(self, code: str, message: str, remedy: str) -> None:
        self.problem = (code, message, remedy)


class _WithRepeats(dict[str, Any]):
    repeated: list[str]


def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object, remembering repeated keys so that their place can be reported."""
    result = dict(pairs)
    if len(result) == len(pairs):
        return result
    marked = _WithRepeats(result)
    marked.repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
    return marked


def nearest_float(text: str) -> float:
    """.NET and Java round their largest number up as they write it, and Python would overflow."""
    return max(-sys.float_info.max, min(float(text), sys.float_info.max))


def location(text: str, position: int) -> str:
    """The line and column of a syntax error, and the text around it."""
    start = text.rfind("\n", 0, position) + 1
    line = text.count("\n", 0, start) + 1
    near = text[max(start, position - 20) : position + 20].partition("\n")[0].strip(" \r")
    return f"line {line}, column {position - start + 1}" + (f", near {brief(near)}" if near else "")


def without_quote(message: str) -> str:
    """A message without the text that `location` put in it."""
    return re.sub(r', near ".*"(?=: )', "", message)


def repeated_keys(value: Any, path: JsonPath) -> Iterator[tuple[JsonPath, str]]:
    if isinstance(value, _WithRepeats):
        yield from ((path, key) for key in value.repeated)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list):
                yield from repeated_keys(item, (*path, key))


def parse_json(text: str) -> list[Any]:
    """Parse one value after another, which covers JSON Lines under any file name."""
    decoder = json.JSONDecoder(object_pairs_hook=mapping, parse_float=nearest_float)
    documents, position = [], 0
    while start := _NEXT_VALUE.search(text, position):
        try:
            document, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            message = f"invalid JSON at {location(text, error.pos)}: {error.msg}"
            remedy = "Fix the syntax; JSON has no comments, single quotes or trailing commas."
            raise Unparsable("bad-syntax", message, remedy) from None
        except ValueError:
            raise Unparsable("over-limit", "a number has too many digits", "Shorten it.") from None
        documents.append(document)
    return documents
