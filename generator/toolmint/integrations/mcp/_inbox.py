"""Hand each reply to its `Exchange` as the server sent it, and the SDK a form that it accepts.

The SDK drops a reply that it cannot read, or refuses all of it for one odd member.
"""

from mcp.types import INTERNAL_ERROR, PARSE_ERROR, jsonrpc_message_adapter

from ._messages import Message, Reply, id_of, is_reply
from ._transport import Exchange, TransportState

_FROM_A_SERVER = ("ping", "elicitation/", "sampling/", "roots/", "tasks/", "notifications/")


def received(message: Message, state: TransportState) -> Message | None:
    """What the SDK is to get of any message."""
    if is_reply(message):
        exchange = state.waiter(id_of(message))
        return answered(exchange, Reply(message), state) if exchange else None
    if not str(message["method"]).startswith(_FROM_A_SERVER):
        return None  # Such as our own request, which a server has printed.
    if message["method"] == "notifications/tools/list_changed":
        state.tools_changed = True  # At once, so that no later call slips past it.
    notice = Reply(message | {"jsonrpc": "2.0"}).fitted().message
    try:
        jsonrpc_message_adapter.validate_python(notice, by_name=False)
    except ValueError:
        return None
    return notice


def answered(exchange: Exchange, reply: Reply, state: TransportState) -> Message:
    """Record the reply, and return what ends the SDK's wait for it."""
    exchange.reply = reply = reply.fitted()
    state.waiting.pop(exchange.request_id, None)
    state.answered = max(state.answered, exchange.number)
    head = {"jsonrpc": "2.0", "id": exchange.wire_id}
    if (error := reply.error) is not None:
        code = error.get("code") if type(error.get("code")) is int else INTERNAL_ERROR
        return head | {"error": {"code": code, "message": reply.words, "data": error.get("data")}}
    result = reply.message["result"] if reply.has_result else None
    if not isinstance(result, dict):
        return head | {"error": {"code": PARSE_ERROR, "message": "The reply is not MCP."}}
    if exchange.method == "tools/call" and result.get("resultType") != "input_required":
        # The SDK has no use for a final result, and would only spend time on judging it.
        result = {"resultType": "complete", "content": [], "isError": bool(result.get("isError"))}
    return head | {"result": result}
