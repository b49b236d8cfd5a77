"""The schema that is being typed, and the symbols that have been declared for it so far."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from toolmint._schema.alternatives import Alternative, Alternatives
from toolmint._schema.keywords import IN_PLACE, Node
from toolmint._schema.queries import listed_values
from toolmint._schema.validators import Validators
from toolmint._tools.normalising.normalise import UNNAMED

from .._ir import TypeSchema
from .symbols import Hint, Symbol

_JUDGE_NULL = IN_PLACE | {"enum", "const"}
_MEANINGLESS_NAME = re.compile(rf"{re.escape(UNNAMED)}.*|_*(def|schema)?\d*_*", re.DOTALL)


class TypingContext(ABC):
    def __init__(self, root: dict[str, Any], symbols: dict[str, Symbol], key_prefix: str) -> None:
        """`symbols` is shared by the schemas of one module."""
        self.root, self.symbols, self._key_prefix = root, symbols, key_prefix
        self.validators, self.alternatives = Validators(root), Alternatives(root)
        self._definition_names = {id(node): name for name, node in root.get("$defs", {}).items()}

    @abstractmethod
    def type_of(self, nodes: Sequence[Node], hint: Hint, depth: int) -> TypeSchema | None:
        """The type of the values, other than null, that all of `nodes` accept."""

    def allows_null(self, nodes: Sequence[Node]) -> bool:
        return all(map(self._allows_null, nodes))

    def accepts(self, nodes: Sequence[Node], value: Any) -> bool:
        return all(self.validators.accepts(node, value) for node in nodes)

    def _allows_null(self, node: Node) -> bool:
        """The usual spellings are judged here, since compiling a validator is slow."""
        if isinstance(node, dict):
            if "null" not in node.get("type", "null"):
                return False
            rules = node.keys() & _JUDGE_NULL
            if not rules or (rules == {"anyOf"} and {"type": "null"} in node["anyOf"]):
                return True
        return self.validators.accepts(node, None)

    def fixed_values(self, alternative: Alternative) -> list[Any] | None:
        """The values that `const` and `enum` leave, or `None` if there is neither."""
        values = next(iter(listed_values(alternative)), None)
        return values and [value for value in values if self.accepts(alternative, value)]

    def renamed(self, hint: Hint, node: dict[str, Any]) -> Hint:
        """Prefer a short title, or the name of a definition, to the path."""
        title, name = node.get("title", ""), self._definition_names.get(id(node))
        names_a_type = name is not None or node.keys() & {"properties", "allOf"}
        if names_a_type and 0 < len(title.split()) <= 4 and len(title) <= 50:
            return hint.called(title)
        if name is not None and not _MEANINGLESS_NAME.fullmatch(name):
            return hint.called(unquote(name).rpartition(".")[2])
        return hint

    def new_key(self) -> str:
        return f"{self._key_prefix}{len(self.symbols)}"
