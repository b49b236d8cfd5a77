"""Pass a server's questions to the user's callback."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from mcp.client.session import ClientRequestContext
from mcp.types import (
    INTERNAL_ERROR,
    URL_ELICITATION_REQUIRED,
    ElicitRequestParams,
    ElicitRequestURLParams,
    ElicitResult,
    ErrorData,
)
from pydantic import ValidationError
from toolmint._text import listing, visible
from toolmint.runtime._internal import in_thread, is_async

from ._requests import REQUEST, RequestState, require_sendable

T = TypeVar("T")

logger = logging.getLogger("toolmint")


@dataclass(frozen=True, kw_only=True)
class Elicitation:
    """A question that an MCP server asks during a call, as a session's `on_elicit` gets it."""

    message: str
    """The question, to show to the user."""

    schema: dict[str, Any] | None = None
    """The JSON Schema of the form to fill in, if the question is a form."""

    url: str | None = None
    """The page for the user to visit, if the question is not a form."""

    principal: str | None = None
    """The principal of the call that asks, which says whom to ask."""


_CallbackResult: TypeAlias = Mapping[str, Any] | bool | None
OnElicit: TypeAlias = Callable[[Elicitation], _CallbackResult | Awaitable[_CallbackResult]]


class Elicitor:
    """Times one principal's calls. Their clocks stop during a question, then start afresh."""

    def __init__(
        self, timeout: float | None, callback: OnElicit | None, principal: str | None
    ) -> None:
        self._principal = principal
        self._timeout = timeout
        self._callback = callback
        self._active: dict[RequestState, tuple[asyncio.Timeout, asyncio.AbstractEventLoop]] = {}
        self._questions: list[RequestState | None] = []

    async def timed(
        self, call: Awaitable[T], request: RequestState, caller: asyncio.AbstractEventLoop
    ) -> T:
        async with asyncio.timeout(self._seconds_for(request)) as clock:
            self._active[request] = clock, caller
            try:
                return await call
            finally:
                del self._active[request]

    async def ask(
        self, context: ClientRequestContext, params: ElicitRequestParams
    ) -> ElicitResult | ErrorData:
        return await self._answer(params)

    async def accepts_all(self, pages: Sequence[ElicitRequestURLParams]) -> bool:
        """Ask about one page after another, until the user turns one down."""
        if self._callback is None:
            return False
        for page in pages:
            answer = await self._answer(page)
            if isinstance(answer, ErrorData) or answer.action != "accept":
                return False
        return True

    async def _answer(self, params: ElicitRequestParams) -> ElicitResult | ErrorData:
        question = Elicitation(
            message=params.message,
            schema=getattr(params, "requested_schema", None),
            url=getattr(params, "url", None),
            principal=self._principal,
        )
        # Over stdio, the older protocols do not say which call a question belongs to.
        current = REQUEST.get(None)
        asker = current if current in self._active else None
        try:
            with self._paused(asker):
                return _result_of(await self._reply_to(question, asker), question.schema)
        except Exception as error:
            logger.exception("The elicitation callback failed")
            message = f"The client's on_elicit callback failed with {type(error).__name__}."
            return ErrorData(code=INTERNAL_ERROR, message=message)

    async def _reply_to(self, question: Elicitation, asker: RequestState | None) -> Any:
        assert self._callback is not None
        if is_async(self._callback):
            reply = self._callback(question)
        else:
            reply = await asyncio.wrap_future(in_thread(self._callback, question))
        if not inspect.isawaitable(reply):
            return reply
        # The callback's queues and clients belong to its caller's loop.
        loops = [loop for each, (_, loop) in self._active.items() if asker in (None, each)]
        loop = loops[-1] if loops else asyncio.get_running_loop()
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_awaited(reply), loop))

    @contextmanager
    def _paused(self, asker: RequestState | None) -> Iterator[None]:
        self._questions.append(asker)
        self._set_clocks([asker] if asker else [*self._active])
        try:
            yield
        finally:
            self._questions.remove(asker)
            self._set_clocks([asker] if asker else [*self._active])

    def _set_clocks(self, requests: list[RequestState]) -> None:
        for request in filter(self._active.__contains__, requests):
            clock, seconds = self._active[request][0], self._seconds_for(request)
            if not clock.expired():
                now = asyncio.get_running_loop().time()
                clock.reschedule(None if seconds is None else now + seconds)

    def _seconds_for(self, request: RequestState) -> float | None:
        is_paused = None in self._questions or request in self._questions
        return None if is_paused else self._timeout


def pages_in(error: Mapping[str, Any] | None) -> list[ElicitRequestURLParams]:
    """Those that a JSON-RPC error wants the user to visit first. None, if one is malformed."""
    match error:
        case {"code": code, "data": {"elicitations": list(pages)}} if (
            code == URL_ELICITATION_REQUIRED
        ):
            with suppress(ValidationError):
                return [ElicitRequestURLParams.model_validate(each) for each in pages]
    return []


async def decline(context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
    return ElicitResult(action="decline")


async def _awaited(reply: Awaitable[Any]) -> Any:
    return await reply


def _result_of(reply: Any, form: dict[str, Any] | None) -> ElicitResult | ErrorData:
    if reply is None or reply is False:
        return ElicitResult(action="decline")
    if reply is not True and not isinstance(reply, Mapping):
        raise TypeError(f"on_elicit must return a dict, a bool or None, not {type(reply).__name__}")
    require_sendable(None if reply is True else dict(reply))
    if form is None:
        return ElicitResult(action="accept", content=None if reply is True else dict(reply))
    values = _defaults_of(form) | ({} if reply is True else dict(reply))
    missing = [name for name in form.get("required") or () if name not in values]
    if missing and reply is True:
        message = f"on_elicit returned True, but the form has no default for {listing(missing)}."
        logger.error("%s Return the form's values instead.", visible(message))
        return ErrorData(code=INTERNAL_ERROR, message=f"The client's {message}")
    return ElicitResult(action="accept", content=values)


def _defaults_of(form: dict[str, Any]) -> dict[str, Any]:
    fields = (form.get("properties") or {}).items()
    defaults = {name: each.get("default") for name, each in fields if isinstance(each, dict)}
    return {name: value for name, value in defaults.items() if value is not None}
