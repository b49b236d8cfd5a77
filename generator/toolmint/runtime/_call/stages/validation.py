"""Stage: add the bound arguments, and let through only arguments that the schema accepts."""

from collections.abc import Mapping, Sequence
from typing import Any

from toolmint._schema.values import Violation, brief, copy_json, listing

from ..._errors import ToolFailed, invalid_arguments, misconfigured
from ..._tool.model import wire_value
from ..._tool.schema import Mismatch, Schema, accepted
from ..._tool.spec import ToolSpec
from ..invocation import Invocation

_REQUIRED = "is required"


def validated(spec: ToolSpec, arguments: object, changed_by: str = "") -> Any:
    """Return a private copy of the arguments, or raise `ToolArgsInvalid`."""
    if spec.definition.bound and isinstance(arguments, dict):
        _require_bound(spec, arguments)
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


def refuse_bound(spec: ToolSpec, sent: object, changed_by: str = "") -> None:
    keys = sent if isinstance(sent, dict) else ()
    if taken := [key for key in keys if spec.definition._is_kept_from_callers(key)]:
        reasons = [Violation((key,), "is set by the application, so leave it out") for key in taken]
        raise invalid_arguments(spec.name, reasons, changed_by)


def completed(spec: ToolSpec, sent: object, values: Mapping[str, Any], changed_by: str = "") -> Any:
    """Add the bound values to what a caller sent, and validate the whole."""
    return validated(spec, {**sent, **values} if isinstance(sent, dict) else sent, changed_by)


def _require_bound(spec: ToolSpec, arguments: dict[str, Any]) -> None:
    """If a hook dropped an optional one, the schema would let the call reach further."""
    if lost := [name for name in spec.definition.bound if name not in arguments]:
        raise misconfigured(f"{spec.name} did not run: it has lost the bound {listing(lost)}.")


def _without_bound_values(
    spec: ToolSpec, arguments: Any, found: list[Violation]
) -> list[Violation]:
    """A reason may quote any value of the call, and a model must not read a bound one."""
    definition, bound = spec.definition, spec.definition.bound
    if not bound or not isinstance(arguments, dict):
        return found
    values = {name: arguments[name] for name in bound}
    # What is also wrong without the caller's part is none of its doing.
    lasting = [each for each in _violations(definition.input_schema, values) if each in found]
    if not any(each.path and each.path[0] in bound for each in lasting):
        rest = {key: value for key, value in arguments.items() if key not in bound}
        if own := _violations(definition._for_callers, rest):
            return own
        is_hopeless = any(not path and _REQUIRED not in message for path, message in lasting)
        if not is_hopeless and all(definition._may_take(*each) for each in values.items()):
            return list(dict.fromkeys(_vague(each, bound) for each in found))
    reasons = "; ".join(map(str, found))
    raise misconfigured(f"{spec.name} did not run: its schema refuses a bound value: {reasons}")


def _violations(schema: Schema, value: object) -> list[Violation]:
    try:
        accepted(schema, value)
    except Mismatch as error:
        return error.violations
    return []


def _vague(violation: Violation, bound: Sequence[str]) -> Violation:
    path, message = violation
    if not path or path[0] in bound:
        return Violation((), "fit no form that is allowed with what the application has set")
    if message.startswith(_REQUIRED):
        return Violation(path, "is required here")
    return Violation(path, "does not go with what the application has set")


def _further_violations(spec: ToolSpec, arguments: Any) -> list[Violation]:
    if not isinstance(arguments, dict):
        return [Violation((), f"expected object, got {brief(arguments)}")]
    if spec._check is None:
        return []
    try:
        return spec._check(copy_json(arguments))
    except Exception as error:
        raise ToolFailed(f"{spec.name} failed while checking its arguments.") from error
