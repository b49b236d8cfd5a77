"""Write text and JSON as Python source. Every piece of a schema reaches the output through here."""

import json
import re
import textwrap
from typing import Any

from toolmint._text import HIDDEN, visible

_ENCODER = json.JSONEncoder(ensure_ascii=False)
_LIST_MARKER = re.compile(r"\s*(?:[-*] |\d+\. )?")


def literal(value: Any) -> str:
    if isinstance(value, str):
        quote = "'" if value.count('"') > value.count("'") else '"'
        return quote + visible(value.replace("\\", "\\\\").replace(quote, "\\" + quote)) + quote
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    return repr(value)


def long_string(text: str, width: int) -> str:
    """A keyword argument's string, in pieces that each fit in `width` where spaces allow."""
    pieces = [""]
    for word in re.findall(r"[^ \n]* *\n*", text):
        if pieces[-1] and (pieces[-1].endswith("\n") or len(literal(pieces[-1] + word)) > width):
            pieces.append("")
        pieces[-1] += word
    lines = [literal(piece) for piece in pieces if piece]
    wrapped = "(" + "".join(f"\n        {line}" for line in lines) + "\n    )"
    return wrapped if len(literal(text)) > width - 9 else literal(text)


def docstring(text: str, indent: int, line_length: int) -> str:
    """A docstring whose first line is not indented; empty if there is no text."""
    width = max(line_length - indent, 20)
    source = text.replace("\r\n", "\n").expandtabs(4).split("\n")
    lines = [visible(line.replace("\\", "\\\\")).rstrip() for line in source]
    if len(lines) > 1:
        lines = [lines[0], *textwrap.dedent("\n".join(lines[1:])).split("\n")]
    body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip().replace('"""', r"\"\"\"")
    if not body:
        return ""
    if "\n" not in body and len(body) + 6 <= width and not body.endswith(('"', "\\")):
        return f'"""{body}"""'
    wrapped = [part for line in f'"""{body}'.split("\n") for part in _wrap(line, width)]
    return textwrap.indent("\n".join([*wrapped, '"""']), " " * indent).lstrip()


def json_block(value: Any, line_length: int) -> str:
    """JSON in a raw string, laid out so that a change to the schema is a small diff."""
    # JSON never holds three quotes in a row without a backslash, so it cannot end the string.
    return f'r"""\n{_json(value, "", 0, line_length)}\n"""'


def _json(value: Any, indent: str, used: int, width: int) -> str:
    if not isinstance(value, dict | list) or _is_shallow(value):
        flat = _flat_json(value)
        if not isinstance(value, dict | list) or not value or used + len(flat) < width:
            return flat
    inner = indent + "  "
    if isinstance(value, list):
        lines = [inner + _json(item, inner, len(inner), width) for item in value]
    else:
        heads = [f"{inner}{_flat_json(key)}: " for key in value]
        pairs = zip(heads, value.values(), strict=True)
        lines = [head + _json(item, inner, len(head), width) for head, item in pairs]
    opening, closing = "[]" if isinstance(value, list) else "{}"
    return opening + "\n" + ",\n".join(lines) + "\n" + indent + closing


def _is_shallow(value: dict[str, Any] | list[Any]) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return not any(item and isinstance(item, dict) for item in items)


def _flat_json(value: Any) -> str:
    text = _ENCODER.encode(value)
    if text.isascii() and text.isprintable():
        return text
    return re.sub(HIDDEN, lambda match: json.dumps(match[0])[1:-1].replace("\x7f", r"\u007f"), text)


def _wrap(line: str, width: int) -> list[str]:
    if len(line) <= width:
        return [line]
    marker = _LIST_MARKER.match(line)
    hanging = " " * min(len(marker[0]) if marker else 0, 16)
    return textwrap.wrap(
        line, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )
