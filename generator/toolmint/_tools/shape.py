"""How a package wants one tool shaped. A cached run needs this, so it imports little."""

from dataclasses import dataclass, field

from toolmint._paths import Choice

BYTES_PER_TOKEN = 4

Misses = dict[str, dict[str, str]]
"""By setting, the paths that lead nowhere in a tool, each with the nearest that does, or ""."""


@dataclass(frozen=True)
class Shape:
    flatten: bool = False
    arguments: tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    description: str | None = None
    result: tuple[str, ...] = ()
    misses: Misses = field(default_factory=dict)
    """The paths that were taken out of the above, once the tool was read."""

    @property
    def choice(self) -> Choice:
        return Choice(self.arguments, self.drop)


AS_IT_IS = Shape()
