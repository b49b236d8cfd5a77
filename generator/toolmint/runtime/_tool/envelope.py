"""A session for services that answer `{success, data, error}`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from toolmint._json import json_text, parsed

from .._context import CallContext
from .._errors import ToolError, ToolResultInvalid
from .._waiting.drivers import like, then
from .results import as_json_or_text
from .rich import RichResult
from .sessions import Session

_FLAGS = ("success", "successful")


class EnvelopeSession:
    """A session that unwraps the `{success, data, error}` envelopes that another session returns.

    An envelope may be a mapping, an object with those attributes, or JSON text, and its flag may be
    spelt `successful`.
    """

    execute: Callable[[str, dict[str, Any], CallContext], Any]
    """Runs the call on the wrapped session, and returns the envelope's `data`. It raises
    `ToolError` if the envelope reports a failure, and `ToolResultInvalid` if the reply is no
    envelope."""

    def __init__(self, session: Session) -> None:
        def execute(name: str, arguments: dict[str, Any], context: CallContext) -> Any:
            return then(session.execute(name, arguments, context), partial(_opened, name))

        self.execute = like(session.execute, execute)
        self._wrapped = session


def _opened(name: str, reply: Any) -> Any:
    envelope = reply
    if isinstance(reply, RichResult):
        envelope = reply.text if reply.data is None else reply.data
    envelope = parsed(envelope) if isinstance(envelope, str) else envelope
    flags = [flag for key in _FLAGS if isinstance(flag := _member(envelope, key), bool)]
    if not flags:
        message = f"{name} ran, but its result is no envelope: success is not true or false."
        raise ToolResultInvalid(message, reply)
    if all(flags):
        return _member(envelope, "data")
    reason = as_json_or_text(_member(envelope, "error") or _member(envelope, "data"))
    if not reason:
        raise ToolError(f"{name} failed, and gave no reason.")
    raise ToolError(reason if isinstance(reason, str) else json_text(reason))


def _member(envelope: Any, key: str) -> Any:
    return envelope.get(key) if isinstance(envelope, Mapping) else getattr(envelope, key, None)
