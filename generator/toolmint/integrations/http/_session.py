"""A `Session` whose tools are the operations of an HTTP API."""

import asyncio
import ssl
import weakref
from collections.abc import Mapping
from functools import partial
from typing import Any

import httpx2
from toolmint._json import NotJson, Violation, copy_json
from toolmint._media import is_json
from toolmint.runtime import (
    CallContext,
    CallError,
    NotDelivered,
    ToolError,
    ToolSpec,
    current_context,
)
from toolmint.runtime._internal import (
    HTTP,
    NUMBERS,
    attach,
    delivering,
    invalid_arguments,
    like,
    note_login,
    server_of,
    signature_of,
    spec_of,
    telling_model,
    then,
    was_in_doubt,
)

from .._lifecycle import Departure, Lifecycle, ManagedSession, submit
from .._web import FunctionFailed, ValuesFor, origin_of
from ._exchange import BoundedClient, Exchange
from ._headers import kept_headers
from ._operation import HttpOperation, operation_of
from ._options import HttpOptions, Mask, UrlFor, server_named
from ._replies import error_of, numbers_of, result_of
from ._request import PreparedRequest
from ._values import Unsendable

_SECONDS_TO_CLOSE = 10


class HttpSession(ManagedSession):
    """A session that sends each call of a toolkit to the HTTP API that it was generated from.

    Threads, tasks and toolkits may share one. Leaving a `with` or `async with` block closes it,
    after up to 10 seconds for the calls under way.

    - `base_url` takes the place of the description's `servers`. It holds no query and no login.
      It may be a `def` or `async def` of the `CallContext`, for a server for each tenant.
    - `headers` and `query` go with every request. Each may be a `def` or `async def` of the
      `CallContext`, which is asked for each attempt.
    - `auth` is one login for all calls.
    - `ssl_context` is for a private certificate authority, or a client's own certificate.
    - `timeout` is the seconds for a whole exchange, with its login, redirects and reply.
    - `idempotency_header` names a header in which to send the call's `idempotency_key`. One that
      the description declares is filled in without it.
    - `max_reply_bytes` limits the size of a reply, after decompression.

    Raises `ValueError` or `TypeError` for an option that cannot be used.
    """

    def __init__(
        self,
        base_url: str | UrlFor,
        *,
        headers: Mapping[str, str] | ValuesFor | None = None,
        query: Mapping[str, str] | ValuesFor | None = None,
        auth: httpx2.Auth | None = None,
        ssl_context: ssl.SSLContext | None = None,
        timeout: float | None = 60,
        idempotency_header: str | None = None,
        max_reply_bytes: int = 16 * 1024 * 1024,
    ) -> None:
        self._options = HttpOptions(
            base_url=base_url,
            headers={} if headers is None else headers,
            query={} if query is None else query,
            auth=auth,
            ssl_context=ssl_context,
            timeout=timeout,
            idempotency_header=idempotency_header,
            max_reply_bytes=max_reply_bytes,
        )
        self._source = self._options.source()
        self._address = (
            like(base_url, lambda context: then(base_url(context), server_named))
            if callable(base_url)
            else server_named(base_url)
        )
        self._lifecycle = Lifecycle(partial(BoundedClient, ssl_context), _SECONDS_TO_CLOSE)
        weakref.finalize(self, self._lifecycle.abandon).atexit = False

    async def execute(
        self, name: str, arguments: dict[str, Any], context: CallContext | None, /
    ) -> Any:
        """Send one call to the API. A toolkit calls this for you.

        It returns JSON as its value, text as a `str`, no content as `None`, and bytes as a
        `RichResult`. A status outside 2xx raises `HttpError`, or `OutcomeUnknown` if it leaves the
        effect of a write open, as a 500 does.

        The session learns what to send from `context`, so a wrapper must pass on the name and the
        context that it got. Otherwise, or if the API cannot be reached, it raises `NotDelivered`.
        """
        context = context or current_context() or CallContext()
        spec, operation = _tool_of(name, context)
        with delivering(context, self, (departure := Departure()).withdraw):
            try:
                return await self._send(spec, operation, copy_json(arguments), context, departure)
            except FunctionFailed as error:
                raise NotDelivered(f"{spec.name} did not run: {error}") from None
            except (Unsendable, NotJson) as error:
                refusal = _refusal(spec, Violation(error.path, str(error)))
            raise refusal  # Out here it has no link to a codec's error, which holds the value.

    def __repr__(self) -> str:
        url = self._options.base_url
        return f"<HttpSession {'by context' if callable(url) else origin_of(url)}>"

    async def _send(
        self,
        spec: ToolSpec,
        operation: HttpOperation,
        arguments: dict[str, Any],
        context: CallContext,
        departure: Departure,
    ) -> Any:
        options = self._options
        chosen = server_of(context, self) if callable(options.base_url) else None
        base = await options.base_for(context, chosen)
        additions = await options.for_call(context, operation, arguments)
        signature = signature_of(spec.definition)
        prepared = PreparedRequest(operation, arguments, base, additions, signature.required)
        mask = Mask(base, additions, map(arguments.get, signature.supplied))
        exchange = Exchange(spec, options, additions, prepared, mask, departure)
        note_login(context, self, fixed=options.has_login, per_call=options.has_login_per_call)
        reply = await asyncio.wrap_future(submit(exchange.run(self._lifecycle)))
        headers = kept_headers(reply, mask, operation.reply_headers)
        if not httpx2.codes.is_success(reply.status):
            raise error_of(spec, reply, mask, headers, was_in_doubt=was_in_doubt(context))
        result = result_of(spec, reply, mask.echoes(), wants_json=is_json(operation.accept or ""))
        artifact: dict[str, Any] = {HTTP: {"status": reply.status, "headers": headers}}
        if numbers := numbers_of(reply, result):
            artifact[NUMBERS] = numbers
        attach(result, artifact, context)
        return result


def _tool_of(name: str, context: CallContext) -> tuple[ToolSpec, HttpOperation]:
    spec = spec_of(context)
    if spec is None:
        advice = "Call the tool through its toolkit, and pass on the context that a handler gets."
        fault = f"an HttpSession learns what to send from the context of a call. {advice}"
    elif spec.definition.source_name != name:
        advice = "To use another operation, call its tool, and not the session."
        fault = f"its context is that of a call of {spec.definition.source_name}. {advice}"
    elif spec.definition.http is None:
        advice = "Generate it from an OpenAPI description, or give it another kind of session."
        fault = f"it is not an HTTP operation. {advice}"
    else:
        return spec, operation_of(spec.definition.http)
    raise NotDelivered(f"{name} did not run: {fault}")


def _refusal(spec: ToolSpec, violation: Violation) -> CallError:
    if violation.path and violation.path[0] in signature_of(spec.definition).supplied:
        told = f"{spec.name} did not run, through no fault of yours."
        kind = "bound argument" if violation.path[0] in spec.definition.bound else "credential"
        fault = f"{spec.name} did not run: its {kind} {violation.path[0]} cannot be sent."
        return telling_model(ToolError(f"{fault} The reason: {violation.message}."), told)
    return invalid_arguments(spec.name, [violation])
