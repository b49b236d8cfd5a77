"""Send one call, and say how it ended. All of it runs on the connections' loop."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import anyio
from mcp import Client, InputRequiredRoundsExceededError, MCPError
from toolmint.runtime import (
    CallContext,
    CallError,
    NotDelivered,
    OutcomeUnknown,
    ToolError,
    ToolResultInvalid,
    ToolTimeout,
)
from toolmint.runtime._internal import artifact_of, busy, spec_of, with_artifact

from .._web import words_on_wait
from ._connection import Connection
from ._errors import McpError
from ._failures import Fate, fate_of, seems_refused, was_turned_away
from ._health import casts_doubt, has_lost_session
from ._param_headers import marks_of
from ._pool import Lane
from ._results import error_of, without_echoes
from ._transport import EXCHANGE, Exchange
from ._upkeep import review


@dataclass(frozen=True, kw_only=True, repr=False)
class Delivery:
    name: str
    arguments: dict[str, Any]
    context: CallContext
    lane: Lane
    timeout: float | None
    caller: asyncio.AbstractEventLoop
    connect: Callable[[Lane], Awaitable[Connection]]

    async def run(self, *, may_resend: bool = True) -> dict[str, Any]:
        connection = await self._connection()
        EXCHANGE.set(exchange := Exchange(param_headers=self._param_headers(connection)))
        outcome = await self._attempt(connection, exchange)
        if not isinstance(outcome, MCPError):
            assert exchange.reply is not None
            echoes = connection.settings.secrets.echoes
            return without_echoes(outcome, exchange.reply.text, echoes)
        if has_lost_session(exchange):
            connection.is_forgotten = True
            connection.retire()
        elif casts_doubt(exchange):
            connection.doubt()
        exchange.was_forgotten = await self._was_forgotten(outcome, exchange, connection)
        if may_resend and exchange.was_forgotten:
            return await self.run(may_resend=False)
        # Raised out here, it has no link to the server's error, which is not masked.
        raise await self._failure(outcome, exchange, connection)

    async def _connection(self) -> Connection:
        try:
            return await self.connect(self.lane)
        except McpError as error:
            raise self._undelivered(error) from error

    def _param_headers(self, connection: Connection) -> dict[str, str]:
        if not connection.is_stateless:
            return {}
        marks = marks_of(spec_of(self.context), self.name)
        if marks.fault:
            raise NotDelivered(f"{self.name} did not run: MCP forbids its schema: {marks.fault}")
        return marks.headers(self.arguments)

    async def _attempt(
        self, connection: Connection, exchange: Exchange
    ) -> dict[str, Any] | MCPError:
        name, due = self.name, anyio.current_time() + self._seconds_allowed(connection)
        exchange.due = due
        try:
            call = connection.request(self._send)
            return await self.lane.calls.timed(call, exchange, self.caller)
        except asyncio.CancelledError:
            connection.doubt(until=due)  # It may take one call at a time, and still be at this one.
            raise
        except TimeoutError:
            if exchange.awaits_login:
                raise NotDelivered(f"{name} did not run: the login took too long.") from None
            connection.doubt()
            message = f"timed out after {self.timeout:g} s. It may still have had its effect."
            raise ToolTimeout(f"{name} {message}") from TimeoutError()
        except InputRequiredRoundsExceededError:
            raise ToolError(f"{name} kept asking for input, and was given up.") from None
        except MCPError as error:
            return error
        except Exception as error:
            cause = f"the client failed with {type(error).__name__}."
            if not exchange.request_id:
                raise NotDelivered(f"{name} did not run: {cause}") from error
            raise OutcomeUnknown(f"{name} may have run, but {cause}") from error

    def _seconds_allowed(self, connection: Connection) -> float:
        spec = spec_of(self.context)
        limits = filter(None, (self.timeout, spec.policy.timeout if spec else None))
        return min(limits, default=connection.settings.connect_timeout)

    async def _send(self, client: Client) -> None:
        on_progress = None if self.context.runtime is None else self._report
        await client.call_tool(self.name, self.arguments, progress_callback=on_progress)

    async def _report(self, progress: float, total: float | None, message: str | None) -> None:
        hide = self.lane.settings.secrets.hide
        self.context.report_progress(progress, total, message and hide(message))

    async def _was_forgotten(
        self, error: MCPError, exchange: Exchange, connection: Connection
    ) -> bool:
        """Whether the call went unread because its session is dead, and so may be sent again."""
        if fate_of(error, exchange) is Fate.FORGOTTEN:
            return True
        is_unread = was_turned_away(exchange) and exchange.had_session
        if not (casts_doubt(exchange) and (is_unread or seems_refused(exchange))):
            return False
        try:
            await review(connection, self.timeout)
        except McpError as changed:
            if is_unread:
                raise self._undelivered(changed) from changed
        # Silence is no proof of a refusal: the call itself may have brought the server down.
        return not connection.is_usable if is_unread else connection.is_forgotten

    async def _failure(
        self, error: MCPError, exchange: Exchange, connection: Connection
    ) -> CallError:
        name, reply, fate = self.name, exchange.reply, fate_of(error, exchange)
        if fate is Fate.ANSWERED:
            said = reply.error if reply else None
            said = error.error.model_dump(exclude_none=True) if said is None else said
            answer = error_of(name, said, connection.settings.secrets)
            return self._left_open(answer, exchange) if exchange.is_left_open else answer
        if reply and reply.is_named and reply.has_result and (exchange.http_status or 200) < 300:
            message = connection.settings.secrets.echoes.hide_in(reply.message)
            return ToolResultInvalid(f"{name} ran, but its result is not MCP.", message)
        failure = await connection.failure_of_request(error, exchange)
        if fate is not Fate.UNKNOWN:
            return self._undelivered(failure)
        return self._in_doubt(str(failure), failure._wait)

    def _left_open(self, answer: CallError, exchange: Exchange) -> CallError:
        """Under a status such as 500, even the server's own error may come after the work."""
        if (spec := spec_of(self.context)) and spec.read_only:
            error = busy(str(answer), exchange.wait or 0)
        else:
            error = self._in_doubt(f"it got HTTP {exchange.http_status}.\n{answer}", exchange.wait)
        return with_artifact(error, artifact_of(answer))

    def _in_doubt(self, cause: str, wait: float | None) -> CallError:
        return busy(f"{self.name} may have run: {cause}", wait or 0, OutcomeUnknown)

    def _undelivered(self, error: McpError) -> CallError:
        message = f"{self.name} did not run: {error.args[0]}"
        if error._wait is None:
            return NotDelivered(message)
        message += "." + words_on_wait(error._wait)
        return busy(message, error._wait, NotDelivered)
