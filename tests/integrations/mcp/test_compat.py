"""Each of these fails when the MCP SDK drops a part that it never promised."""

import inspect

import anyio
import pytest
from mcp.client import streamable_http
from mcp.shared import jsonrpc_dispatcher
from toolmint.integrations.mcp import _compat


@pytest.mark.parametrize("start", _compat.SDK_FAILURES)
def test_the_sdk_still_words_its_own_failures_so(start):
    sources = "".join(map(inspect.getsource, (streamable_http, jsonrpc_dispatcher)))
    assert f'"{start}' in sources


def test_the_http_transport_says_in_whose_context_a_message_came():
    async def exchange():
        async with streamable_http.streamable_http_client("http://127.0.0.1:1") as (incoming, _):
            return hasattr(incoming, "last_context")

    assert anyio.run(exchange)
    assert "last_context" in inspect.getsource(jsonrpc_dispatcher)


def test_a_process_can_be_ended_with_its_children():
    async def start_and_end():
        async with await anyio.open_process(["sleep", "60"], start_new_session=True) as process:
            await _compat.terminate_posix_process_tree(process, 2)
            return await process.wait()

    assert anyio.run(start_and_end) < 0
