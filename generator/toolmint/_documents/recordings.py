"""A recording is JSON Lines: a line that gives its format, and then one for each call."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from toolmint._problems import Report
from toolmint._text import brief

from .files import read_documents

FORMAT = 2
ESCAPED_OPENING = "{{bound:|text}}"
"""Stands for a `{{bound:` that starts no placeholder. Format 2 adds this, and nothing else."""
_MARK = "toolmint_recording"
_OUTCOMES = {"result", "rich_result", "error"}
_RECORD_AGAIN = "Record it again."

Line = dict[str, Any]
"""`tool`, `arguments`, one of `_OUTCOMES`, and perhaps an `artifact`."""


def is_recording(documents: list[Any]) -> bool:
    return bool(documents) and isinstance(documents[0], dict) and _MARK in documents[0]


def read_recording(path: Path, report: Report) -> tuple[list[Line], int]:
    """Its calls, and its format."""
    documents = read_documents(path, report)
    if documents is None or not (lines := lines_of(documents, report)):
        return [], FORMAT
    return lines, documents[0][_MARK]


def lines_of(documents: list[Any], report: Report) -> list[Line]:
    if not is_recording(documents):
        report.add("bad-recording", "this is not a recording", "Name a file that Recording wrote.")
    elif documents[0][_MARK] not in (1, FORMAT):
        message = f"it has format {brief(documents[0][_MARK])}, and the newest here is {FORMAT}"
        report.add("bad-recording", message, "Upgrade toolmint, or record it again.")
    elif bad := [n for n, line in enumerate(documents) if n and not _is_call(line)]:
        report.add("bad-recording", f"line {bad[0] + 1} is not a recorded call", _RECORD_AGAIN)
    else:
        return documents[1:]
    return []


def call_key(tool: str, arguments: Any) -> tuple[str, str]:
    return tool, json.dumps(arguments, sort_keys=True, ensure_ascii=False)


def recording_text(lines: Iterable[Line]) -> str:
    """Sorted, since parallel calls arrive in any order. Repeats of one call keep theirs."""
    ordered = sorted(lines, key=lambda line: call_key(line["tool"], line["arguments"]))
    calls = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in ordered)
    # The lowest format that will do, so that recording again changes no other file.
    return json.dumps({_MARK: FORMAT if ESCAPED_OPENING in calls else 1}) + "\n" + calls


def _is_call(line: Any) -> bool:
    if not isinstance(line, dict) or len(line.keys() & _OUTCOMES) != 1:
        return False
    if not isinstance(line.get("tool"), str) or not isinstance(line.get("arguments"), dict):
        return False
    match line:
        case {"error": {"type": str(), "message": str()}} | {"result": _}:
            return isinstance(line.get("artifact", {}), dict)
        case {"rich_result": {"content": list(blocks)}}:
            return all(isinstance(block, dict) for block in blocks)
    return False
