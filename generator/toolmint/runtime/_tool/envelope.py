"""A session for backends that answer `{success, data, error}`."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from .._context import CallContext
from .._errors import ToolError, ToolResultInvalid
from .._waiting.drivers import is_async
from .results import as_json_or_text
from .rich import RichResult, parsed
from .sessions import Session

_FLAGS = ("success", "successful")


class EnvelopeSession:
    """Wraps a session whose results are envelopes: `data` is the result, a failure a `ToolError`.

    An envelope may be a mapping, an object with those attributes, or JSON text.
    """

    execute: Callable[[str, dict[str, Any], CallContext], Any]

    def __init__(self, session: Session) -> None:
        def execute(name: str, arguments: dict[str, Any], context: CallContext) -> Any:
            reply = session.execute(name, arguments, context)
            return _when_ready(name, reply) if inspect.isawaitable(reply) else _opened(name, reply)

        async def execute_async(name: str, arguments: dict[str, Any], context: CallContext) -> Any:
            return await execute(name, arguments, context)

        # Whether it is `async def` decides where the executor runs it.
        self.execute = execute_async if is_async(session.execute) else execute


async def _when_ready(name: str, reply: Awaitable[Any]) -> Any:
    return _opened(name, await reply)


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
    raise ToolError(reason if isinstance(reason, str) else json.dumps(reason, ensure_ascii=False))


def _member(envelope: Any, key: str) -> Any:
    return envelope.get(key) if isinstance(envelope, Mapping) else getattr(envelope, key, None)
