"""Stage: add a call's credentials as it leaves, and keep them out of what comes back."""

import json
from typing import Any
from urllib.parse import quote

from ..._errors import CallError, NotDelivered, ToolFailed, ToolResultInvalid
from ..._scopes import Sharing
from ..._tool.rich import RichResult
from ..invocation import Invocation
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
    secrets = [value for name, value in values.items() if "idempoten" not in name.lower()]
    spellings = {
        spelling
        for text in _texts_in(secrets)
        if len(text) >= _SHORTEST and text != call.context.idempotency_key
        for spelling in (text, quote(text, safe=""), json.dumps(text)[1:-1])
    }
    call.secrets = sorted({*call.secrets, *spellings}, key=len, reverse=True)
    return arguments


def hidden(call: Invocation, value: Any) -> Any:
    def hide(text: Any) -> Any:
        for secret in call.secrets if isinstance(text, str) else ():
            text = text.replace(secret, "***")
        return text

    if not call.secrets:
        return value
    if isinstance(value, RichResult):
        return value.map_text(hide)
    return RichResult(data=value).map_text(hide).data


def hide_in(call: Invocation, error: CallError) -> None:
    if call.secrets:
        error.args = tuple(hidden(call, list(error.args)))
        error._model_text = hidden(call, error._model_text)
        error._artifact = hidden(call, error._artifact)
        if isinstance(error, ToolResultInvalid):
            error.result = hidden(call, error.result)


def _texts_in(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value, *value.split()[1:]]  # The token in "Bearer TOKEN" too.
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for part in parts for text in _texts_in(part)]
