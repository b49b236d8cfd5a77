"""Stage: add what the application supplies, and let through only what the schema accepts."""

from collections.abc import Mapping, Sequence
from typing import Any

from toolmint._json import Violation
from toolmint._text import brief, listing

from .._errors import ToolFailed, invalid_arguments, misconfigured
from .._tool.definition import signature_of
from .._tool.model import wire_value
from .._tool.schema import Mismatch, Schema, accepted
from .._tool.spec import ToolSpec, own_violations
from .invocation import Invocation

_REQUIRED = "is required"


def validated(spec: ToolSpec, arguments: object, changed_by: str = "") -> Any:
    """Return a private copy of the arguments, or raise `ToolArgsInvalid`."""
    definition = spec.definition
    if isinstance(arguments, dict) and (definition.bound or definition.credentials):
        # If a hook dropped an optional one, the schema would let the call reach further.
        if lost := [name for name in definition.bound if name not in arguments]:
            raise misconfigured(f"{spec.name} did not run: it has lost the bound {listing(lost)}.")
        if definition.credentials:  # The whole call is judged once it has them.
            bound = {name: arguments[name] for name in definition.bound}
            rest = {key: value for key, value in arguments.items() if key not in bound}
            refuse_supplied(spec, rest, changed_by)
            if violations := _violations(signature_of(definition).for_callers, rest):
                raise invalid_arguments(spec.name, violations, changed_by)
            return _accepted(spec, _ANY_JSON, arguments, changed_by)
    return whole_call(spec, arguments, changed_by)


def whole_call(spec: ToolSpec, arguments: object, changed_by: str = "") -> Any:
    copy = _accepted(spec, spec.definition.input_schema, arguments, changed_by)
    if violations := _further_violations(spec, copy):
        raise invalid_arguments(spec.name, violations, changed_by)
    return copy


async def values_of(
    call: Invocation, names: Sequence[str], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The bound values or the credentials of this call."""
    values = {}
    for name in names:
        if callable(value := given[name]):
            kind = "bound" if name in call.spec.definition.bound else "credential"
            value = await call.consult(f"function for the {kind} {name}", value, call.context)
        values[name] = wire_value(value)
    return values


def refuse_supplied(spec: ToolSpec, sent: object, changed_by: str = "") -> None:
    keys = sent if isinstance(sent, dict) else ()
    if taken := [key for key in keys if signature_of(spec.definition).is_kept_from_callers(key)]:
        reasons = [Violation((key,), "is set by the application, so leave it out") for key in taken]
        raise invalid_arguments(spec.name, reasons, changed_by)


_ANY_JSON = Schema({})


def _accepted(spec: ToolSpec, schema: Schema, arguments: object, changed_by: str) -> Any:
    try:
        return accepted(schema, arguments)
    except Mismatch as error:
        found = error.violations
    raise invalid_arguments(spec.name, _for_the_caller(spec, arguments, found), changed_by)


def _for_the_caller(spec: ToolSpec, arguments: Any, found: list[Violation]) -> list[Violation]:
    """A reason may quote any value of the call, and a model must read none of the application's."""
    definition = spec.definition
    if not signature_of(definition).supplied or not isinstance(arguments, dict):
        return found
    values = {
        name: arguments[name] for name in signature_of(definition).supplied if name in arguments
    }
    # What is also wrong without the caller's part is none of its doing.
    lasting = [each for each in _violations(definition.input_schema, values) if each in found]
    if not any(each.path and each.path[0] in values for each in lasting):
        rest = {key: value for key, value in arguments.items() if key not in values}
        if own := _violations(signature_of(definition).for_callers, rest):
            return own
        is_hopeless = any(not path and _REQUIRED not in message for path, message in lasting)
        if not is_hopeless and all(
            signature_of(definition).may_take(*each) for each in values.items()
        ):
            return list(dict.fromkeys(_vague(each, list(values)) for each in found))
    if definition.credentials:  # Not even an operator reads those.
        names = [name for name in values if any(each.path[:1] == (name,) for each in found)]
        reasons = listing(names or list(values))
    else:
        reasons = "; ".join(map(str, found))
    raise misconfigured(f"{spec.name} did not run: its schema refuses a bound value: {reasons}")


def _violations(schema: Schema, value: object) -> list[Violation]:
    try:
        accepted(schema, value)
    except Mismatch as error:
        return error.violations
    return []


def _vague(violation: Violation, supplied: Sequence[str]) -> Violation:
    path, message = violation
    if not path or path[0] in supplied:
        return Violation((), "fit no form that is allowed with what the application has set")
    if message.startswith(_REQUIRED):
        return Violation(path, "is required here")
    return Violation(path, "does not go with what the application has set")


def _further_violations(spec: ToolSpec, arguments: Any) -> list[Violation]:
    if not isinstance(arguments, dict):
        return [Violation((), f"expected object, got {brief(arguments)}")]
    try:
        return own_violations(spec, arguments)
    except Exception as error:
        raise ToolFailed(f"{spec.name} failed while checking its arguments.") from error
