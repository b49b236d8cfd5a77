"""Send one call, and say how it ended. All of it runs on the background loop.

A failure to connect, or a refusing status without the call's id, is not delivered. A result or a
JSON-RPC error with its id is an answer. All else is in doubt.
"""

import asyncio
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from mcp import Client, ConnectionClosedError, InputRequiredRoundsExceededError, MCPError
from mcp.client.streamable_http import MCP_SESSION_ID
from mcp.shared.inbound import find_invalid_x_mcp_header, mcp_param_headers, x_mcp_header_map
from mcp.types import MISSING_REQUIRED_CLIENT_CAPABILITY
from toolmint._json import NotJson
from toolmint.runtime import (
    CallContext,
    CallError,
    NotDelivered,
    OutcomeUnknown,
    ToolDefinition,
    ToolError,
    ToolTimeout,
)
from toolmint.runtime._internal import artifact_of, busy, spec_of, with_artifact

from .._lifecycle import Departure, Lifecycle, SessionClosed
from .._secrets import Secrets
from .._web import words_on_wait
from ._connection import Connection, ServerBusy
from ._elicitation import pages_in
from ._errors import McpError
from ._pool import ConnectionPool, PoolEntry
from ._requests import REQUEST, RequestState, require_sendable
from ._results import error_of, without_echoes
from ._servers import HttpServer

_MAX_VISITS = 3
"""How often one call is sent again, after the user has accepted the pages that it needs."""


class _HeaderMarks(NamedTuple):
    """The arguments that a schema marks with `x-mcp-header`."""

    names: dict[tuple[str, ...], str]
    fault: str | None
    """A client must not call a tool whose marks break the protocol's rules."""


_MARKS: WeakKeyDictionary[ToolDefinition[Any, Any], _HeaderMarks] = WeakKeyDictionary()


@dataclass(kw_only=True, repr=False)
class Delivery:
    name: str
    arguments: dict[str, Any]
    context: CallContext
    server: HttpServer | None
    """Given if the call has headers of its own."""
    timeout: float | None
    caller: asyncio.AbstractEventLoop
    departure: Departure
    state: RequestState = field(default_factory=RequestState)

    async def run(self, lifecycle: Lifecycle[ConnectionPool]) -> tuple[dict[str, Any], Secrets]:
        try:
            require_sendable(self.arguments)
            pool = lifecycle.begin_call()
        except (NotJson, SessionClosed) as error:
            raise NotDelivered(f"{self.name} did not run: {error}") from None
        with pool.entry(self.context.principal, self.server) as entry:
            connection, outcome = await self._send(pool, entry)
            for _ in range(_MAX_VISITS):
                if not (isinstance(outcome, MCPError) and await self._is_cleared(entry, outcome)):
                    break
                connection, outcome = await self._send(pool, entry)
            if isinstance(outcome, MCPError):
                # Raised out here, it has no link to the server's error, which is not masked.
                raise await self._failure(outcome, connection)
            secrets = entry.options.secrets
            return without_echoes(outcome, secrets.echoes), secrets

    async def _send(
        self, pool: ConnectionPool, entry: PoolEntry
    ) -> tuple[Connection, dict[str, Any] | MCPError]:
        connection = await self._connect(pool, entry)
        outcome = await self._attempt(entry, connection)
        if isinstance(outcome, MCPError) and self._has_lost_session(outcome):
            connection = await self._connect(pool, entry)
            outcome = await self._attempt(entry, connection)
        return connection, outcome

    async def _is_cleared(self, entry: PoolEntry, error: MCPError) -> bool:
        """Show the user the pages that the error names. Whether the call may then be sent again."""
        state, spec = self.state, spec_of(self.context)
        if not (pages := pages_in(self._answer(error))):
            return False
        # The error means that the call was not processed, unless there are signs that it was.
        may_have_run = state.was_asked or state.is_left_open
        state.was_asked = True
        asking = entry.elicitor.accepts_all(pages)
        is_accepted = await entry.elicitor.timed(asking, state, self.caller)
        return is_accepted and (not may_have_run or bool(spec and spec.read_only))

    async def _connect(self, pool: ConnectionPool, entry: PoolEntry) -> Connection:
        try:
            return await pool.connection(entry)
        except McpError as error:
            raise self._undelivered(error) from error

    async def _attempt(self, entry: PoolEntry, connection: Connection) -> dict[str, Any] | MCPError:
        name = self.name
        self.state = state = RequestState(self._param_headers() if connection.is_stateless else {})
        state.departure = self.departure
        REQUEST.set(state)

        async def report(progress: float, total: float | None, message: str | None) -> None:
            hide = entry.options.secrets.hide
            self.context.report_progress(progress, total, message and hide(message))

        async def send(client: Client) -> None:
            on_progress = None if self.context.runtime is None else report
            await client.call_tool(name, self.arguments, progress_callback=on_progress)

        try:
            return await entry.elicitor.timed(connection.request(send), state, self.caller)
        except TimeoutError:
            if state.awaits_login and not state.has_begun:
                raise NotDelivered(f"{name} did not run: the login took too long.") from None
            if self.departure.withdraw():
                raise NotDelivered(f"{name} did not run: it took too long to connect.") from None
            message = f"timed out after {self.timeout:g} s. It may still have had its effect."
            raise ToolTimeout(f"{name} {message}") from TimeoutError()
        except InputRequiredRoundsExceededError:
            raise ToolError(f"{name} kept asking for input, and was given up.") from None
        except MCPError as error:
            is_plain_answer = state.status < 300 and self._answer(error) is not None
            if not (is_plain_answer or state.is_busy):
                connection.retire()
            return error
        except Exception as error:
            cause = f"the client failed with {type(error).__name__}."
            if not state.request_id:
                raise NotDelivered(f"{name} did not run: {cause}") from error
            connection.retire()
            raise OutcomeUnknown(f"{name} may have run, but {cause}") from error

    def _param_headers(self) -> dict[str, str]:
        spec = spec_of(self.context)
        if spec is None or spec.definition.source_name != self.name:
            return {}  # A handler may call other tools. The SDK lists those if the server objects.
        if (marks := _MARKS.get(spec.definition)) is None:
            schema = spec.definition.input_schema.to_dict()
            marks = _HeaderMarks(x_mcp_header_map(schema), find_invalid_x_mcp_header(schema))
            _MARKS[spec.definition] = marks
        if marks.fault:
            raise NotDelivered(f"{self.name} did not run: MCP forbids its schema: {marks.fault}")
        return mcp_param_headers(marks.names, self.arguments)

    def _has_lost_session(self, error: MCPError) -> bool:
        """The protocol asks for 404, but servers turn a forgotten session away with any 4xx."""
        state = self.state
        if state.response is None or MCP_SESSION_ID not in state.response.request.headers:
            return False
        if state.is_busy or state.awaits_login:
            return False
        return 400 <= state.status < 500 and state.is_undelivered(error)

    def _answer(self, error: MCPError) -> dict[str, Any] | None:
        if isinstance(error, ConnectionClosedError):
            return None
        if self.state.result is not None:  # The error is our own answer to a question in it.
            return error.error.model_dump(exclude_none=True)
        return self.state.answered_error()

    async def _failure(self, error: MCPError, connection: Connection) -> CallError:
        state = self.state
        if (said := self._answer(error)) is not None:
            if error.code == MISSING_REQUIRED_CLIENT_CAPABILITY:
                state.was_asked = "elicitation" in str(error.data)
            answer = error_of(self.name, said, connection.options.secrets)
            return self._left_open(answer) if state.is_left_open else answer
        failure = await connection.failure_of_request(error, state)
        if state.is_undelivered(error):
            return self._undelivered(failure)
        return self._in_doubt(str(failure))

    def _left_open(self, answer: CallError) -> CallError:
        """Under a status such as 500, even the server's own error may come after the work."""
        if (spec := spec_of(self.context)) and spec.read_only:
            error = busy(str(answer), self.state.wait or 0)
        else:
            error = self._in_doubt(f"it got HTTP {self.state.status}.\n{answer}")
        return with_artifact(error, artifact_of(answer))

    def _in_doubt(self, cause: str) -> CallError:
        return busy(f"{self.name} may have run: {cause}", self.state.wait or 0, OutcomeUnknown)

    def _undelivered(self, error: McpError) -> CallError:
        message = f"{self.name} did not run: {error.args[0]}"
        if isinstance(error, ServerBusy):
            return busy(f"{message}.{words_on_wait(error.wait)}", error.wait, NotDelivered)
        return NotDelivered(message)
