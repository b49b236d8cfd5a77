"""Put users' names and values into messages."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import Any

# A fixed list, as repr() escapes different characters on different Python versions. It holds
# controls, and characters that are invisible or that reorder the text around them.
HIDDEN = (
    "[\x00-\x1f\x7f-\xa0\xad\u061c\u180e\u2000-\u200f\u2028-\u202f\u205f-\u206f"
    "\ud800-\udfff\ufeff\ufff9-\uffff\U000e0000-\U000e007f]"
)


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def brief(value: Any, limit: int = 80) -> str:
    """Quote a value as JSON, cut to fit in a message."""
    return cut(json.dumps(value, ensure_ascii=False), limit)


def listing(values: Iterable[Any], limit: int = 1500) -> str:
    """Quote as many of the values as fit, and count the rest."""
    quoted = [brief(value, 200) for value in values]
    length = 0
    for count, text in enumerate(quoted):
        length += len(text) + 2
        if length > limit:
            return f"{', '.join(quoted[:count])} and {len(quoted) - count} more"
    return ", ".join(quoted)


def suggestion(name: str, known: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(name, sorted(known), n=1)
    return f"Did you mean {brief(close[0])}?" if close else otherwise


def visible(text: str) -> str:
    """Replace hidden characters with their Python escapes."""
    return re.sub(HIDDEN, lambda match: match[0].encode("unicode_escape").decode(), text)


def well_formed(text: str) -> str:
    """Replace each half of a surrogate pair, which no checkpoint or request can hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
