"""Read the files that editors keep. They hold tokens, so no message quotes their text."""

import io
import json
from bisect import bisect_left
from dataclasses import replace
from pathlib import Path
from typing import Any

import jsonc
from dotenv import dotenv_values
from toolmint._documents.files import checked_copies, display, names_yaml, read_documents, read_text
from toolmint._documents.json_parser import without_quote
from toolmint._problems import Report


def read_settings(file: Path, report: Report) -> list[Any] | None:
    """Return the top-level values of JSON with comments and trailing commas, or of YAML."""
    if names_yaml(file):
        own = Report(report.file)
        documents = read_documents(file, own)
        report.problems.extend(replace(p, message=without_quote(p.message)) for p in own.problems)
        return documents
    text = _text_of(file, "the file", report)
    if text is None:
        return None
    try:
        return checked_copies([jsonc.loads(text)] if text.strip() else [], report)
    except json.JSONDecodeError as error:
        message = f"invalid JSON at line {_line_of(error, text)}: {error.msg.removesuffix(' at')}"
        report.add("bad-syntax", message, "Fix the syntax. Comments and trailing commas are fine.")
    except (ValueError, RecursionError):
        report.add("over-limit", "a value is too long or too deeply nested", "Remove it.")
    return None


def read_env_file(file: Path, label: str, report: Report) -> dict[str, str]:
    """A `$` in a value is kept, as the editors keep it."""
    text = _text_of(file, label, report) or ""
    values = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def read_nearest_env_file(folder: Path, report: Report) -> dict[str, str]:
    """The variables that Gemini CLI loads when it is started in the folder."""
    folders = (folder, *folder.parents, Path.home())
    files = (each / name for each in folders for name in (".gemini/.env", ".env"))
    file = next((each for each in files if each.is_file()), None)
    return {} if file is None else read_env_file(file, display(file), report)


def _text_of(file: Path, label: str, report: Report) -> str | None:
    try:
        return read_text(file)
    except OSError as error:
        report.add("unreadable", f"cannot read {label}: {error.strerror}", "Check the path.")
    except ValueError:
        report.add("unreadable", f"cannot read {label} as text", "Save it as UTF-8.")
    return None


def _line_of(error: json.JSONDecodeError, text: str) -> int:
    """The library counts lines once comments are gone, so find how many it takes to fail alike."""
    lines, up_to_fault = text.split("\n"), error.doc[: error.pos + 1]

    def fails_alike(count: int) -> bool:
        try:
            jsonc.loads("\n".join(lines[:count]))
        except json.JSONDecodeError as other:
            return other.doc.startswith(up_to_fault)
        return False

    return min(bisect_left(range(len(lines) + 1), True, key=fails_alike), len(lines))
