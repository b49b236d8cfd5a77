"""Format modules with black, as the project's own `black --check` expects them."""

import re
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

# The templates put two blank lines between top-level blocks, and no string holds as many.
_BETWEEN_BLOCKS = re.compile(r"\n{3,}")
_DEFINITIONS = ("class ", "def ")


@dataclass(frozen=True)
class Style:
    line_length: int = 88
    string_normalization: bool = True
    magic_trailing_comma: bool = True
    preview: bool = False


class Formatter:
    """black takes most of a run, and tools repeat whole classes, so each block is done once."""

    def __init__(self, style: Style) -> None:
        import black  # Slow to import, and `list` never needs it.
        from black.mode import TargetVersion

        mode = black.Mode(
            target_versions={TargetVersion.PY311},
            line_length=style.line_length,
            string_normalization=style.string_normalization,
            magic_trailing_comma=style.magic_trailing_comma,
            preview=style.preview,
        )
        self._format_block = cache(partial(black.format_str, mode=mode))

    def format(self, module: str) -> str:
        blocks = [self._format_block(f"{b}\n") for b in _BETWEEN_BLOCKS.split(module.strip())]
        parts = blocks[:1]
        for previous, block in pairwise(blocks):
            is_spaced = previous.startswith(_DEFINITIONS) or block.startswith(_DEFINITIONS)
            parts += ["\n\n" if is_spaced else "\n", block]
        return "".join(parts)
