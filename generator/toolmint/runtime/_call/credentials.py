"""Stage: add a call's credentials as it leaves, and keep them out of what comes back."""

from functools import partial
from typing import Any

from toolmint._echoes import Echoes
from toolmint._json import json_text

from .._errors import CallError, NotDelivered, ToolFailed, mask
from .._scopes import Sharing
from .._tool.results import as_json_or_text
from .._tool.rich import RichResult
from .invocation import Invocation
from .validation import values_of, whole_call

# A shorter value would turn up in results by chance.
_SHORTEST = 8


async def added(call: Invocation) -> Any:
    spec = call.spec
    if any(callable(spec.credentials[name]) for name in spec.definition.credentials):
        call.scope.narrow(Sharing.SAME_PRINCIPAL)
    elif call.scope.parent is not None:  # The outer call's key does not cover these.
        call.scope.parent.narrow(Sharing.SAME_PRINCIPAL)
    try:
        values = await values_of(call, spec.definition.credentials, spec.credentials)
        arguments = whole_call(spec, call.args | values)
    except ToolFailed as error:
        raise NotDelivered(str(error)) from error.__cause__
    # An idempotency key is no secret, and a result may be known by it.
    texts = _texts_in([value for name, value in values.items() if "idempoten" not in name.lower()])
    key = call.context.idempotency_key
    call.secrets = [*call.secrets, *(t for t in texts if len(t) >= _SHORTEST and t != key)]
    return arguments


def hidden(call: Invocation, value: Any) -> Any:
    """A value that holds a credential comes back as JSON, whatever its type was."""
    if not call.secrets:
        return value
    echoes = Echoes(call.secrets)
    if isinstance(value, RichResult):
        return value.map_text(echoes.hide)
    plain = as_json_or_text(value)
    if not echoes.may_be_in(json_text(plain)):
        return value
    masked = echoes.hide_in(plain)
    return value if masked == plain else masked


def hide_in(call: Invocation, error: CallError) -> None:
    if call.secrets:
        mask(error, partial(hidden, call))


def _texts_in(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value, *value.split()[1:]]  # The token in "Bearer TOKEN" too.
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for part in parts for text in _texts_in(part)]
