"""Read YAML 1.2 as the JSON it stands for: dates stay text, and so do keys."""

import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from .. import limits
from .json_documents import Unparsable, location, mapping

_TAG = "tag:yaml.org,2002:"
# The core schema of YAML 1.2. The library's own also reads dates, 1_000 and 0b1.
_CORE_SCHEMA = {
    "null": re.compile(r"|~|null|Null|NULL"),
    "bool": re.compile(r"true|True|TRUE|false|False|FALSE"),
    "int": re.compile(r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+"),
    "float": re.compile(
        r"[-+]?((\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN)"
    ),
    "merge": re.compile("<<"),
}


class _CoreResolver(VersionedResolver):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is not ScalarNode or not implicit[0]:
            return super().resolve(kind, value, implicit)
        name = next((name for name, form in _CORE_SCHEMA.items() if form.fullmatch(value)), "str")
        return Tag(suffix=_TAG + name)


def parse_yaml(text: str) -> list[Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _CoreResolver
    converter = _Converter()
    try:
        with warnings.catch_warnings(action="ignore"):  # Reusing an anchor's name is valid.
            documents = [converter.convert(node) for node in yaml.compose_all(text)]
    except YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        where = f" at {location(text, mark.index)}" if mark else ""
        message = f"invalid YAML{where}: {cause or str(error).splitlines()[0]}"
        raise Unparsable("bad-syntax", message, "Fix the syntax.") from None
    return [document for document in documents if document is not None]


class _Converter:
    def __init__(self) -> None:
        self._values = self._characters = 0

    def convert(self, node: Node) -> Any:
        self._values += 1
        self._characters += len(node.value)
        if self._values > limits.MAX_YAML_VALUES or self._characters > limits.MAX_FILE_BYTES:
            message = "the file is too large once its aliases are expanded"
            raise Unparsable("over-limit", message, "Share schemas with $ref instead.")
        kind = str(node.tag).removeprefix(_TAG)
        if isinstance(node, SequenceNode) and kind == "seq":
            return [self.convert(item) for item in node.value]
        if isinstance(node, MappingNode) and kind == "map":
            return self._mapping(node)
        if isinstance(node, ScalarNode):
            return _scalar(node, kind)
        raise _not_json(node, f"the tag {node.tag}")

    def _mapping(self, node: MappingNode) -> dict[str, Any]:
        own: list[tuple[str, Any]] = []
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise _not_json(key, "a key that is a list or a mapping")
            item = self.convert(value)
            if str(key.tag) != _TAG + "merge":
                own.append((key.value, item))
                continue
            for base in item if isinstance(item, list) else [item]:
                if not isinstance(base, dict):
                    raise _not_json(value, "a merge of something other than a mapping")
                merged |= {name: entry for name, entry in base.items() if name not in merged}
        names = {name for name, _ in own}
        return mapping([*(pair for pair in merged.items() if pair[0] not in names), *own])


def _scalar(node: ScalarNode, kind: str) -> Any:
    text: str = node.value
    if kind in ("str", "merge", "timestamp"):
        # An escaped surrogate pair, as JSON writers leave them, is one character.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if kind not in _CORE_SCHEMA or not _CORE_SCHEMA[kind].fullmatch(text):
        raise _not_json(node, f"the tag {node.tag}")
    if kind in ("null", "bool"):
        return None if kind == "null" else text.lower() == "true"
    try:
        return float(text) if kind == "float" else int(text, 0 if text[1:2].isalpha() else 10)
    except ValueError:
        raise _not_json(node, f"the number {text[:20]}") from None


def _not_json(node: Node, what: str) -> Unparsable:
    message = f"line {node.start_mark.line + 1}: JSON cannot hold {what}"
    return Unparsable("bad-syntax", message, "Remove it, or quote it as text.")
