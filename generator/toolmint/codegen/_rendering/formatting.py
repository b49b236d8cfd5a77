"""Format code as the project's own `black --check` expects it.

black would take most of a run. The templates already write its default style, so it is given only
the pieces that it might change: those that are too long, or hold something unusual.
"""

import re
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from itertools import pairwise

from toolmint._project.options import Style

# The templates put two blank lines between top-level blocks, and no string holds as many.
_BETWEEN_BLOCKS = re.compile(r"\n{3,}")
_DEFINITIONS = ("class ", "def ")
# Escaped quotes, exponents, and characters that may be two columns wide.
_UNUSUAL_CODE = re.compile(r"""\\["']|[0-9]e\+|[^\n -~]""")
_UNUSUAL_DOCSTRING = re.compile(r'\\|""""|[^\S \n]')
_MIN_TEMPLATE_WIDTH = 79
_INDENT = "    "


class Formatter:
    """Pieces are given and returned without the indentation of their first line."""

    hugs_strings = int(version("black").partition(".")[0]) >= 26
    """Whether a lone argument of several lines may start right after its bracket."""

    def __init__(self, style: Style) -> None:
        self._style = style
        self._width = style.line_length
        self._formatted: dict[str, str] = {}

    def statement(self, code: str) -> str:
        return code if self._is_settled(code) else self._by_black(code)

    def class_head(self, name: str, base: str) -> str:
        return self.statement(f"class {name}({base}):\n{_INDENT}pass").removesuffix("pass").rstrip()

    def member(self, code: str) -> str:
        """A statement in the body of a class."""
        return code if self._is_settled(_INDENT + code) else self._inside("class A:", code)

    def bracketed(self, head: str, items: Sequence[str], tail: str, depth: int) -> str:
        """Items between a head that opens a bracket and a tail that closes it."""
        outer, inner = "\n" + _INDENT * depth, "\n" + _INDENT * (depth + 1)
        if self._fits(f"{outer}{head}{', '.join(items)}{tail}"):
            return f"{head}{', '.join(items)}{tail}"
        is_short = self._fits(inner + ", ".join(items))
        body = ", ".join(items) if is_short else f",{inner}".join(items) + ","
        return f"{head}{inner}{body}{outer}{tail}"

    def imported(self, module: str, names: Sequence[str], depth: int = 0) -> str:
        head, indent = f"from {module} import ", _INDENT * depth
        code = head + ", ".join(names)
        if not self._fits(indent + code):
            lines = "".join(f"{indent}{_INDENT}{name},\n" for name in names)
            code = f"{head}(\n{lines}{indent})"
        return self.member(code) if depth else self.statement(code)

    def method(self, name: str, parameters: Sequence[str], returns: Sequence[str]) -> str:
        """The head of a method that returns one of these types."""
        head, union, inner = f"def {name}(", " | ".join(returns), "\n" + _INDENT * 2
        tail = f") -> {union}:"
        if len(returns) > 1 and not self._fits(_INDENT + tail):
            parts = union if self._fits(inner + union) else f"{inner}| ".join(returns)
            tail = f") -> ({inner}{parts}\n{_INDENT}):"
        if self._is_settled(_INDENT + (code := self.bracketed(head, parameters, tail, 1))):
            return code
        code = f"{head}{', '.join(parameters)}) -> {union}:\n{_INDENT * 2}pass"
        return self._inside("class A:", code).removesuffix("pass").rstrip()

    def mapping(self, name: str, entries: Sequence[str]) -> str:
        """A dict for the keyword argument `name`. If it is long, each entry gets a line."""
        flat, body = ", ".join(entries), "".join(f"\n{_INDENT * 2}{each}," for each in entries)
        is_long = len(entries) > 1 and not self._fits(f"{_INDENT}{name}={{{flat}}},")
        return f"{{{body}\n{_INDENT}}}" if is_long and self._is_settled(body) else f"{{{flat}}}"

    def argument(self, code: str) -> str:
        """An argument that has a line to itself, with its comma."""
        # black would put pieces of a string on one line if they fitted there.
        pieces = [line.strip() for line in code.split("\n")[1:-1]]
        is_text = len(pieces) > 1 and code.endswith("),")
        would_join = is_text and len(_INDENT * 2 + " ".join(pieces)) <= self._width
        has_room = len(pieces) > 1 or self._fits(_INDENT + code)  # It never splits a piece.
        if has_room and not would_join and not _UNUSUAL_CODE.search(code):
            return code
        return self._inside("f(", f"{code}\n)").removesuffix("\n)")

    def docstring(self, text: str, depth: int) -> str:
        # black evens out indentation, and may pull up the closing quotes of a single line.
        is_even = f"\n{_INDENT * depth} " not in text and text.count("\n") != 1
        has_room = "\n" in text or (text.isascii() and self._fits(_INDENT * depth + text))
        if is_even and has_room and not _UNUSUAL_DOCSTRING.search(text):
            return text
        if depth == 2:
            head = "def f():\n" + _INDENT * 2
            return self._inside("class A:", head + text).removeprefix(head)
        return self._inside("class A:", text) if depth else self._by_black(text)

    def module(self, text: str) -> str:
        """Space the top-level blocks. Under another style, black formats each in full."""
        blocks = _BETWEEN_BLOCKS.split(text.strip())
        if self._style != Style(self._width) or self._width < _MIN_TEMPLATE_WIDTH:
            blocks = [_black(block, self._style) for block in blocks]
        parts = blocks[:1]
        for previous, block in pairwise(blocks):
            is_spaced = previous.startswith(_DEFINITIONS) or block.startswith(_DEFINITIONS)
            parts += ["\n\n\n" if is_spaced else "\n\n", block]
        return "".join(parts) + "\n"

    def _is_settled(self, code: str) -> bool:
        return self._fits(code) and not _UNUSUAL_CODE.search(code)

    def _fits(self, code: str) -> bool:
        return max(map(len, code.split("\n"))) <= self._width

    def _inside(self, head: str, code: str) -> str:
        return self._by_black(f"{head}\n{_INDENT}{code}").removeprefix(head).lstrip()

    def _by_black(self, code: str) -> str:
        if code not in self._formatted:
            self._formatted[code] = _black(code, Style(self._width))
        return self._formatted[code]


def _black(code: str, style: Style) -> str:
    import black  # Slow to import.
    from black.mode import Mode, TargetVersion

    mode = Mode(target_versions={TargetVersion.PY311}, **asdict(style))
    return black.format_str(f"{code}\n", mode=mode).rstrip("\n")
