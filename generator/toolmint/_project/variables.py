"""Fill in the variables in a server's settings."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toolmint._problems import Report
from toolmint._text import brief

_MAX_DEPTH = 8
_DEFAULT = r"(?:\$\{" * _MAX_DEPTH + r"[^{}]*" + r"\}|[^{}])*+" * _MAX_DEPTH
_VARIABLE = re.compile(
    rf"\$\{{(?P<env>env:)?(?P<name>[^{{}}]+?)(?::-(?P<default>{_DEFAULT}))?\}}"
    r"|\$(?P<bare>\w+)|(?P<tangled>\$\{[^}]*?\$\{)",
    re.ASCII,
)
# Anything else between the braces may be a token, or a piece of one.
_QUOTABLE = re.compile(r"(?!.*(?=[A-Za-z]*\d)[A-Za-z\d]{10})[A-Za-z_][\w.:-]*")
_EDITOR_STATE = re.compile(
    r"\w+:.*|(relativeF|f)ile([A-Z]\w*)?|lineNumber|columnNumber|selectedText|execPath"
)


@dataclass(frozen=True)
class Variables:
    """What `${NAME}` can stand for, and a record of the variables that were read."""

    report: Report
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)
    predefined: Mapping[str, str] = field(default_factory=dict)
    """An editor's own, such as `workspaceFolder`."""
    takes_bare: bool = False
    """Whether `$NAME` counts too. It stays as it is if the variable is not set."""
    takes_empty: bool = False
    used: dict[str, str] = field(default_factory=dict)

    def filled(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Each setting is text, or a list or a table of text."""
        return {key: self._filled(value, key) for key, value in settings.items()}

    def _filled(self, value: Any, place: str) -> Any:
        if isinstance(value, str):
            return _VARIABLE.sub(lambda match: self._value(match, place), value)
        if isinstance(value, Mapping):
            return {key: self._filled(item, place) for key, item in value.items()}
        return [self._filled(item, place) for item in value]

    def _value(self, match: re.Match[str], place: str) -> str:
        if match["tangled"]:
            message = f"in {place}, a variable inside another cannot be read"
            remedy = "Put one only in a default, as in ${NAME:-${OTHER}}, and close each brace."
            self.report.add("bad-config", message, remedy)
            return ""
        if name := match["bare"]:
            is_known = self.takes_bare and name in self.environment
            return self.used.setdefault(name, self.environment[name]) if is_known else match[0]
        name = match["name"]
        if value := self.environment.get(name):
            return self.used.setdefault(name, value)
        if name in self.predefined and not match["env"]:
            return self.predefined[name]
        if match["default"] is None and not (self.takes_empty and name in self.environment):
            self._report_missing(name, place)
        return str(self._filled(match["default"] or "", place))

    def _report_missing(self, name: str, place: str) -> None:
        quoted = f" {brief(name)}" if _QUOTABLE.fullmatch(name) else ""
        if _EDITOR_STATE.fullmatch(name):
            message = f"in {place}, only the editor can supply the variable{quoted}"
            remedy = "Put the value in an environment variable, and write ${env:NAME} instead."
        else:
            message = f"in {place}, the environment variable{quoted} is not set"
            remedy = "Set it, or write ${NAME:-default}."
        self.report.add("bad-config", message, remedy)
