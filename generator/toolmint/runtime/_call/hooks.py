"""Stage: run the hooks."""

from typing import Any

from .._errors import CallError, ToolFailed, misconfigured
from .._http_replies import after_a_change
from .._tool.results import kept_copy
from .._tool.spec import Answer
from .delivery import is_same
from .invocation import Invocation
from .validation import validated


async def before(call: Invocation) -> Answer | None:
    for hook in call.services.hooks:
        if hook.before is None:
            continue
        seen = call.as_seen()
        returned = await call.consult("before-hook", hook.before, seen)
        if isinstance(returned, Answer):
            return returned
        if returned is not None and not isinstance(returned, dict):
            raise _misused(call, "before-hook", returned, "arguments, an Answer or None")
        call.args = validated(call.spec, seen.args if returned is None else returned, "a hook")
    return None


async def after(call: Invocation, result: Any) -> Any:
    for hook in call.services.hooks:
        if hook.after is None:
            continue
        given = kept_copy(result) if call.extras.artifact else None  # Hooks may change it in place.
        returned = await call.consult("after-hook", hook.after, call.as_seen(), result)
        if returned is not None:
            result = returned.result if isinstance(returned, Answer) else returned
        if call.extras.artifact and not is_same(given, result):
            call.extras.artifact = after_a_change(call.extras.artifact, given)
    return result


async def on_error(call: Invocation, error: CallError) -> Answer | None:
    for hook in call.services.hooks:
        if hook.on_error is None:
            continue
        returned = await call.consult("error hook", hook.on_error, call.as_seen(), error)
        if isinstance(returned, Answer):
            call.answered, call.extras.artifact = True, None
            return returned
        if returned is not None:
            raise _misused(call, "error hook", returned, "an Answer or None")
    return None


def _misused(call: Invocation, role: str, returned: object, expected: str) -> ToolFailed:
    kind = type(returned).__name__
    return misconfigured(f"The {role} for {call.spec.name} returned a {kind}, not {expected}.")
