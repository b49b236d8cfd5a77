"""What a package's `__init__.py` needs to know of each tool."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from toolmint._text import cut

from .naming.tool_names import ToolNames


@dataclass(frozen=True)
class Exports:
    names: ToolNames
    summary: str
    has_output: bool
    bound: Mapping[str, list[str] | None] = field(default_factory=dict)
    """The members of each bound argument's type, or `None` for any value."""
    credentials: Mapping[str, list[str] | None] = field(default_factory=dict)

    @property
    def supplied(self) -> dict[str, Mapping[str, list[str] | None]]:
        """Those two by the keyword that takes their values, if they are not empty."""
        both = {"bound": self.bound, "credentials": self.credentials}
        return {keyword: types for keyword, types in both.items() if types}

    @property
    def handler_type(self) -> str:
        return f"{self.names.class_stem}FullArgs" if self.supplied else self.args_type

    @property
    def args_type(self) -> str:
        return f"{self.names.class_stem}Args"

    @property
    def result_type(self) -> str:
        return f"{self.names.class_stem}Result" if self.has_output else "Any"

    @property
    def type_names(self) -> list[str]:
        return [*sorted({self.args_type, self.handler_type}), *[self.result_type] * self.has_output]


def supplied_type(keyword: str, class_stem: str = "") -> str:
    """The name of the `TypedDict` that `bound=` or `credentials=` takes."""
    return class_stem + keyword.capitalize()


def summary_of(description: str) -> str:
    """The first paragraph, or as many of its sentences as stay short."""
    paragraph = " ".join(re.split(r"\n\s*\n", description.strip())[0].split())
    if len(paragraph) > 240 and ". " in paragraph[:240]:
        return paragraph[: paragraph.rindex(". ", 0, 240) + 1]
    return cut(paragraph, 240) or "Run the tool."
