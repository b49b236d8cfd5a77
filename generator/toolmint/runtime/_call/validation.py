"""Stage: let through only arguments that the tool's schema accepts."""

from typing import Any

from toolmint._schema.values import Violation, brief, copy_json

from .._errors import ToolFailed, invalid_arguments
from .._tool.registry import ToolSpec
from .._tool.schema import Mismatch, accepted


def validated(spec: ToolSpec, arguments: object, changed_by: str = "") -> Any:
    """Return a private copy of the arguments, or raise `ToolArgsInvalid`."""
    try:
        copy = accepted(spec.definition.input_schema, arguments)
    except Mismatch as error:
        raise invalid_arguments(spec.name, error.violations, changed_by) from None
    if violations := _further_violations(spec, copy):
        raise invalid_arguments(spec.name, violations, changed_by)
    return copy


def _further_violations(spec: ToolSpec, arguments: Any) -> list[Violation]:
    if not isinstance(arguments, dict):
        return [Violation((), f"expected object, got {brief(arguments)}")]
    if spec._check is None:
        return []
    try:
        return spec._check(copy_json(arguments))
    except Exception as error:
        raise ToolFailed(f"{spec.name} failed while checking its arguments.") from error
