"""Read YAML 1.2 as the JSON it stands for: dates stay text, and so do keys."""

from collections.abc import Iterator
from typing import Any

from .json_parser import Unparsable, location
from .libyaml import Unsure, fast_events
from .yaml_values import UndefinedAlias, build_documents


def parse_yaml(text: str) -> list[Any]:
    try:
        documents = build_documents(fast_events(text))
    except (Unsure, UndefinedAlias):
        documents = None  # Leaving this block frees what was built.
    if documents is None:
        documents = _parse_slowly(text)
    return [document for document in documents if document is not None]


def _parse_slowly(text: str) -> list[Any]:
    """ruamel.yaml has the last word, on what a text means and on what is wrong with it."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
    try:
        return build_documents(events)
    # The last three are its answers to %YAML 1.3 and to escapes past the end of Unicode.
    except (YAMLError, UndefinedAlias, AssertionError, OverflowError, ValueError) as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        where = f" at {location(text, mark.index)}" if mark else ""
        first_line = str(error).partition("\n")[0]
        message = f"invalid YAML{where}: {cause or first_line}"
        raise Unparsable("bad-syntax", message, "Fix the syntax.") from None
