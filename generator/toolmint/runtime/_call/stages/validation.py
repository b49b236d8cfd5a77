"""Stage: add the bound arguments, and let through only arguments that the schema accepts."""

from collections.abc import Mapping
from typing import Any

from toolmint._schema.values import Violation, brief, copy_json

from ..._errors import ToolFailed, invalid_arguments, misconfigured
from ..._tool.model import wire_value
from ..._tool.schema import Mismatch, accepted
from ..._tool.spec import ToolSpec
from ..invocation import Invocation


def validated(spec: ToolSpec, arguments: object, changed_by: str = "") -> Any:
    """Return a private copy of the arguments, or raise `ToolArgsInvalid`."""
    try:
        copy = accepted(spec.definition.input_schema, arguments)
    except Mismatch as error:
        violations = _without_bound_values(spec, arguments, error.violations)
        raise invalid_arguments(spec.name, violations, changed_by) from None
    if violations := _further_violations(spec, copy):
        raise invalid_arguments(spec.name, violations, changed_by)
    return copy


async def bound_values(call: Invocation) -> dict[str, Any]:
    values = {}
    for name in call.spec.definition.bound:
        if callable(value := call.spec.bound[name]):
            value = await call.consult(f"function for the bound {name}", value, call.context)
        values[name] = wire_value(value)
    return values


def completed(spec: ToolSpec, sent: object, values: Mapping[str, Any], changed_by: str = "") -> Any:
    """Add the bound values to what a caller sent, and validate the whole."""
    if not isinstance(sent, dict):
        return validated(spec, sent, changed_by)
    refuse_bound(spec, sent, changed_by)
    return validated(spec, {**sent, **values}, changed_by)


def refuse_bound(spec: ToolSpec, sent: object, changed_by: str = "") -> None:
    names = (*spec.definition.bound, *spec.definition.reserved)
    if isinstance(sent, dict) and (taken := [name for name in names if name in sent]):
        reasons = [
            Violation((name,), "is set by the application, so leave it out") for name in taken
        ]
        raise invalid_arguments(spec.name, reasons, changed_by)


def _without_bound_values(
    spec: ToolSpec, arguments: Any, found: list[Violation]
) -> list[Violation]:
    """A reason may quote any value of the call, and a model must not read a bound one."""
    definition = spec.definition
    if not definition.bound or not isinstance(arguments, dict):
        return found
    is_missing = not arguments.keys() >= {*definition.bound}
    if is_missing or any(each.path[:1] and each.path[0] in definition.bound for each in found):
        reasons = "; ".join(map(str, found))
        raise misconfigured(f"{spec.name} did not run: its schema refuses a bound value: {reasons}")
    try:
        accepted(
            definition._for_callers,
            {k: v for k, v in arguments.items() if k not in definition.bound},
        )
    except Mismatch as error:
        return error.violations
    if not all(each.path for each in found):  # Nothing says that the caller's part is at fault.
        reasons = "; ".join(map(str, found))
        raise misconfigured(
            f"{spec.name} did not run: its schema refuses the bound values: {reasons}"
        )
    said = {True: "is required here", False: "does not go with what the application has set"}
    return [Violation(path, said[message.startswith("is required")]) for path, message in found]


def _further_violations(spec: ToolSpec, arguments: Any) -> list[Violation]:
    if not isinstance(arguments, dict):
        return [Violation((), f"expected object, got {brief(arguments)}")]
    if spec._check is None:
        return []
    try:
        return spec._check(copy_json(arguments))
    except Exception as error:
        raise ToolFailed(f"{spec.name} failed while checking its arguments.") from error
