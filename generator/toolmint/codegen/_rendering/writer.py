"""What every generated module needs: templates, docstrings, imports and formatting."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from toolmint._project.options import Style

from .._output import MARKER
from .formatting import Formatter
from .literals import docstring, literal

_STANDARD_IMPORTS = {
    "abc": ["abstractmethod"],
    "collections.abc": ["Awaitable"],
    "typing": ["TYPE_CHECKING", "Annotated", "Any", "Literal", "TypeAlias", "TypedDict"],
}
_LIBRARY_IMPORTS = {
    "pydantic": ["AfterValidator", "ConfigDict", "Field"],
    "toolmint.integrations.langchain": ["BaseToolkit", "TypedTool", "typed_tool"],
    "toolmint.runtime": """
        Base64 BaseHandlers BoundValue CallContext Executor Handler Model Nullable Policy
        ResultModel Schema Sent Session ToolDefinition ToolIndex http
    """.split(),
    "typing_extensions": ["TypeAliasType"],
}
STRING = re.compile(r"""("|')(?:\\.|(?!\1)[^\\])*\1""")
_CAPITALISED = re.compile(r"\b[A-Z]\w*")


class Writer:
    def __init__(self, style: Style) -> None:
        self.width = style.line_length
        self.black = Formatter(style)
        self._docs: dict[tuple[str, int], str] = {}

    def render(self, template: str, **values: Any) -> str:
        return _template(f"{template}.py.jinja").render(values, black=self.black)

    def module(self, doc: str, body: str, used: set[str], own: Sequence[str] = ()) -> str:
        groups = [
            [
                self.black.imported(module, names)
                for module, offered in imports.items()
                if (names := [name for name in offered if name in used])
            ]
            for imports in (_STANDARD_IMPORTS, _LIBRARY_IMPORTS)
        ]
        if "builtins" in used:
            groups[0].insert(0, "import builtins")
        text = self.render(
            "module", marker=MARKER, doc=self.doc(doc, 0), imports=[*groups, own], body=body
        )
        return self.black.module(text)

    def doc(self, text: str, depth: int) -> str:
        if (text, depth) not in self._docs:
            written = docstring(text, 4 * depth, self.width)
            self._docs[text, depth] = written and self.black.docstring(written, depth)
        return self._docs[text, depth]


def names_in(code: str) -> list[str]:
    """Every name that is imported for a declaration has a capital, and no field's name does."""
    return _CAPITALISED.findall(STRING.sub("", code))


@cache
def _template(name: str) -> jinja2.Template:
    here = Path(__file__).parent
    environment = jinja2.Environment(
        # A wheel has the templates beside this file, and a checkout at its top.
        loader=jinja2.FileSystemLoader([here / "templates", here.parents[3] / "templates"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["literal"] = literal
    environment.filters["through"] = lambda text, function: function(text)
    return environment.get_template(name)
