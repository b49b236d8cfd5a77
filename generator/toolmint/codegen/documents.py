"""Read a JSON, JSON Lines or YAML file into plain JSON values."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolmint._schemas.values import NotJson, TooDeep, brief, copy_json
from toolmint._schemas.values import Path as JsonPath

from . import limits
from .problems import Report

YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (".json", ".jsonl", ".ndjson", *YAML_SUFFIXES)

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


def location(text: str, position: int) -> str:
    """The line and column of a syntax error, and the text around it."""
    start = text.rfind("\n", 0, position) + 1
    line = text.count("\n", 0, start) + 1
    near = text[max(start, position - 20) : position + 20].partition("\n")[0].strip(" \r")
    return f"line {line}, column {position - start + 1}" + (f", near {brief(near)}" if near else "")


def read_text(path: Path) -> str:
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data))


def read_documents(path: Path, report: Report) -> list[Any] | None:
    """Return the file's top-level values, or report why it cannot be read."""
    is_yaml = path.suffix.lower() in YAML_SUFFIXES
    limit = limits.MAX_YAML_BYTES if is_yaml else limits.MAX_FILE_BYTES
    try:
        if path.stat().st_size > limit:
            raise Unparsable("over-limit", f"the file is over {limit:,} bytes", "Split it.")
        documents = _parse_yaml(read_text(path)) if is_yaml else _parse_json(read_text(path))
    except OSError as error:
        report.add("unreadable", f"cannot read the file: {error.strerror}", "Check the path.")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        report.add("unreadable", f"line {line} is not {error.encoding} text", "Save it as UTF-8.")
    except RecursionError:
        _report_too_deep(report)
    except Unparsable as error:
        report.add(*error.problem)
    else:
        return checked_copies(documents, report)
    return None


def checked_copies(documents: list[Any], report: Report) -> list[Any] | None:
    """Copy the documents if they are JSON within the limits; otherwise report why not."""
    try:
        copies = [copy_json(document, limits.MAX_FILE_DEPTH) for document in documents]
    except TooDeep:
        _report_too_deep(report)
        return None
    except NotJson as error:
        report.add("bad-syntax", str(error), "Use a value that JSON can hold.", error.path)
        return None
    # Several documents are addressed as if they were a list.
    for place, key in _repeated_keys(documents[0] if len(documents) == 1 else documents, ()):
        report.add("duplicate-key", f"the key {brief(key)} appears twice", "Keep one.", place)
    return copies


def _report_too_deep(report: Report) -> None:
    message = f"values are nested more than {limits.MAX_FILE_DEPTH} levels deep"
    report.add("over-limit", message, "Move nested schemas into $defs.")


def _repeated_keys(value: Any, path: JsonPath) -> Iterator[tuple[JsonPath, str]]:
    if isinstance(value, _WithRepeats):
        yield from ((path, key) for key in value.repeated)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list):
                yield from _repeated_keys(item, (*path, key))


def _parse_json(text: str) -> list[Any]:
    """Parse one value after another, which covers JSON Lines under any file name."""
    decoder = json.JSONDecoder(object_pairs_hook=mapping)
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


def _parse_yaml(text: str) -> list[Any]:
    from .yaml_documents import parse_yaml  # Most runs read no YAML, and the import is slow.

    return parse_yaml(text)
