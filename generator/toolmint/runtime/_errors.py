"""The ways a call can end without a result."""

from collections.abc import Sequence
from typing import Any

from ._explain import MAX_VIOLATIONS
from ._json import Violation


class CallError(Exception):
    """The base of every error that a call raises."""


class Refusal(CallError):
    """An error whose message is written for the model, which can then try something else."""


class ToolArgsInvalid(Refusal):
    """The arguments break the tool's schema. The tool did not run."""

    def __init__(self, message: str, violations: Sequence[Violation] = ()) -> None:
        super().__init__(message)
        self.violations = tuple(violations)


class ToolError(Refusal):
    """Raise this in a handler to tell the model why the call failed."""


class ToolFailed(CallError):
    """The handler raised something unexpected, which is chained as `__cause__`."""


class ToolResultInvalid(ToolFailed):
    """The tool ran, but its `result` breaks the output schema."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def invalid_arguments(tool: str, violations: Sequence[Violation]) -> ToolArgsInvalid:
    lines = [f"- {each if each.path else f'arguments: {each}'}" for each in violations]
    lines += ["There may be more."] if len(violations) >= MAX_VIOLATIONS else []
    heading = f"Invalid arguments for {tool}. The tool did not run. Fix these and call it again:"
    return ToolArgsInvalid("\n".join([heading, *lines]), violations)
