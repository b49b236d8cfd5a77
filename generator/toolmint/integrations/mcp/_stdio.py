"""A server that runs as a child process.

The SDK's own transport hides the process. It cannot say why a server ended, and it leaves the
children of one that exits by itself running.
"""

import codecs
import math
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ObjectSendStream, Process
from anyio.streams.memory import MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import (
    METHOD_NOT_FOUND,
    ErrorData,
    JSONRPCError,
    JSONRPCRequest,
    RequestId,
)
from toolmint._json import digest, parsed

from .._secrets import named_arguments
from ._compat import terminate_posix_process_tree
from ._stdout import Stdout
from ._transport import TransportState

_SECONDS_TO_EXIT = 2.0
_SECONDS_TO_DRAIN = 0.3
_MAX_KEPT_LINE = 20_000
_PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


@dataclass(frozen=True, repr=False)
class StdioServer:
    command: str
    args: Sequence[str]
    env: Mapping[str, str]
    cwd: str | os.PathLike[str] | None

    @property
    def label(self) -> str:
        return os.path.basename(self.command.split()[0]) if self.command.strip() else '""'

    @property
    def has_login(self) -> bool:
        return bool(self.env or self.args)

    def source(self) -> str:
        return digest(self.command, [*self.args], dict(self.env), os.path.abspath(self.cwd or "."))

    def named_values(self) -> Iterable[tuple[str, str]]:
        yield from self.env.items()
        # People put a whole command line where only the program belongs.
        words = self.command.split()
        yield from named_arguments([*words, *self.args] if words[1:] else self.args)

    @asynccontextmanager
    async def transport(self, state: TransportState) -> AsyncIterator[Any]:
        # Windows finds `npx.cmd` only this way.
        command = shutil.which(self.command) if sys.platform == "win32" else None
        process = await anyio.open_process(
            [command or self.command, *self.args],
            env=get_default_environment() | dict(self.env),
            cwd=self.cwd,
            start_new_session=True,
        )
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage](math.inf)
        stderr_done = anyio.Event()
        with to_client, incoming:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_read_stderr, process, state, stderr_done)
                tasks.start_soon(_read_messages, process, state, to_client)
                tasks.start_soon(_watch, process, state, to_client)
                give_up = partial(_give_up_probe, state, to_client)
                try:
                    yield incoming, _Stdin(process, lambda probe: tasks.start_soon(give_up, probe))
                finally:
                    with anyio.CancelScope(shield=True):
                        await _stop(process, state, stderr_done)
                    tasks.cancel_scope.cancel()


class _Stdin(ObjectSendStream[SessionMessage]):
    def __init__(self, process: Process, on_probe: Callable[[RequestId], object]) -> None:
        assert process.stdin is not None
        self._pipe, self._on_probe = process.stdin, on_probe
        self._has_probed = False

    async def send(self, item: SessionMessage) -> None:
        message = item.message
        if isinstance(message, JSONRPCRequest) and not self._has_probed:
            self._has_probed = True
            if message.method == "server/discover":
                self._on_probe(message.id)
        line = message.model_dump_json(by_alias=True, exclude_unset=True)
        try:
            await self._pipe.send(f"{line}\n".encode())
        except OSError:
            raise anyio.BrokenResourceError from None

    async def aclose(self) -> None:
        pass  # `_stop` closes the pipe.


async def _give_up_probe(
    state: TransportState, to_client: MemoryObjectSendStream[SessionMessage], request: RequestId
) -> None:
    """An older server may ignore the newer opening request, and the SDK would wait ten seconds."""
    await anyio.sleep(state.seconds_for_probe)
    error = ErrorData(code=METHOD_NOT_FOUND, message="No answer to server/discover")
    with suppress(*_PIPE_ERRORS):  # If the server has answered, the SDK drops this.
        to_client.send_nowait(SessionMessage(JSONRPCError(jsonrpc="2.0", id=request, error=error)))


async def _lines(stream: ByteReceiveStream | None, *, has_messages: bool) -> AsyncIterator[str]:
    assert stream is not None
    decoder, pending = codecs.getincrementaldecoder("utf-8-sig")("replace"), list[str]()
    is_message = False
    with suppress(*_PIPE_ERRORS):
        async for chunk in stream:
            *ends, rest = decoder.decode(chunk).split("\n")
            for end in ends:
                yield "".join([*pending, end])
                pending.clear()
            is_message = has_messages and ("{" in rest or (is_message and bool(pending)))
            # A progress bar never ends its line, and only the start of one is kept.
            if is_message or sum(map(len, pending)) < _MAX_KEPT_LINE:
                pending.append(rest)
            # A server may forget the line break after a message.
            may_be_whole = is_message and rest.rstrip().endswith("}")
            if may_be_whole and isinstance(parsed("".join(pending)), dict):
                yield "".join(pending)
                pending.clear()
    yield "".join(pending)


async def _read_stderr(process: Process, state: TransportState, done: anyio.Event) -> None:
    with anyio.CancelScope(shield=True):  # Its last words come while it is being stopped.
        async for line in _lines(process.stderr, has_messages=False):
            _keep(line, state)
        done.set()


async def _read_messages(
    process: Process, state: TransportState, to_client: MemoryObjectSendStream[SessionMessage]
) -> None:
    stdout = Stdout(state, to_client, partial(_keep, state=state, prefix="(stdout) "))
    with to_client:
        async for line in _lines(process.stdout, has_messages=True):
            stdout.read(line)
        stdout.end()
        state.ended.set()


async def _watch(
    process: Process, state: TransportState, to_client: MemoryObjectSendStream[SessionMessage]
) -> None:
    """A child of the server may hold its pipes open after it has died."""
    await _exited(process, poll=0.1)
    await anyio.sleep(_SECONDS_TO_DRAIN)
    state.ended.set()
    to_client.close()


async def _exited(process: Process, poll: float) -> None:
    while process.returncode is None:  # `wait` would wait for the pipes as well.
        await anyio.sleep(poll)


async def _stop(process: Process, state: TransportState, stderr_done: anyio.Event) -> None:
    assert process.stdin is not None
    with anyio.move_on_after(_SECONDS_TO_EXIT if state.is_ready else _SECONDS_TO_DRAIN):
        with suppress(*_PIPE_ERRORS):
            await process.stdin.aclose()
        await _exited(process, poll=0.01)
    state.exit_status = process.returncode
    if sys.platform != "win32":
        await terminate_posix_process_tree(process, _SECONDS_TO_EXIT)
    elif process.returncode is None:
        process.kill()
    with anyio.move_on_after(_SECONDS_TO_DRAIN):
        await stderr_done.wait()
    with anyio.move_on_after(_SECONDS_TO_EXIT), suppress(*_PIPE_ERRORS):
        await process.aclose()


def _keep(line: str, state: TransportState, prefix: str = "") -> None:
    if line.strip():
        state.tail.append(prefix + line.rstrip()[:_MAX_KEPT_LINE])
