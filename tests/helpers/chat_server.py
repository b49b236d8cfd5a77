"""A loopback server that speaks OpenAI's two chat APIs and Anthropic's, from a script."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SIGNATURE = "c2lnbmVk"
USAGE = {"input_tokens": 11, "output_tokens": 7}
PATIENCE = 30


@dataclass
class Turn:
    text: str = ""
    calls: list = field(default_factory=list)  # (id, name, arguments as text)
    thinking: str = ""
    cut_off: bool = False
    stalls: bool = False  # Before the reply, or after the first text of a stream.


def pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def completion(turn, request):
    reason = "length" if turn.cut_off else "tool_calls" if turn.calls else "stop"
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    head = {"id": "chatcmpl-1", "created": 1, "model": request["model"]}

    def call(call_id, name, arguments):
        return {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }

    if not request.get("stream"):
        calls = [call(*each) for each in turn.calls]
        message = {"role": "assistant", "content": turn.text or None, "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces(turn.text))]
    for index, (call_id, name, arguments) in enumerate(turn.calls):
        parts = [
            call(call_id, name, ""),
            *({"function": {"arguments": p}} for p in pieces(arguments)),
        ]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": reason}]
    events = [{"choices": [{"index": 0, **choice}]} for choice in choices]
    if request.get("stream_options", {}).get("include_usage"):
        events.append({"choices": [], "usage": usage})
    return [head | {"object": "chat.completion.chunk"} | event for event in events]


def response(turn, request):
    items, events = [], []

    def add(item, empty, *deltas):
        place = {"output_index": len(items), "item_id": item["id"]}
        events.append({"type": "response.output_item.added", **place, "item": item | empty})
        events.extend(delta | place for delta in deltas)
        events.append({"type": "response.output_item.done", **place, "item": item})
        items.append(item)

    if turn.thinking:
        part = {"type": "summary_text", "text": turn.thinking}
        kind = "response.reasoning_summary"
        add(
            {"type": "reasoning", "id": "rs_1", "summary": [part], "encrypted_content": SIGNATURE},
            {"summary": [], "encrypted_content": None},
            {"type": f"{kind}_part.added", "summary_index": 0, "part": part | {"text": ""}},
            {"type": f"{kind}_text.delta", "summary_index": 0, "delta": turn.thinking},
        )
    if turn.text:
        part = {"type": "output_text", "text": turn.text, "annotations": []}
        delta = {"type": "response.output_text.delta", "content_index": 0}
        add(
            {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]},
            {"content": []},
            *(delta | {"delta": piece} for piece in pieces(turn.text)),
        )
    for call_id, name, arguments in turn.calls:
        item = {"type": "function_call", "id": f"fc_{len(items)}", "call_id": call_id, "name": name}
        delta = {"type": "response.function_call_arguments.delta"}
        deltas = (delta | {"delta": piece} for piece in pieces(arguments))
        add(item | {"arguments": arguments}, {"arguments": ""}, *deltas)
    status = "incomplete" if turn.cut_off else "completed"
    whole = {"id": "resp_1", "object": "response", "created_at": 1, "model": request["model"]}
    whole |= {"status": status, "output": items, "usage": USAGE | {"total_tokens": 18}}
    whole |= {"incomplete_details": {"reason": "max_output_tokens"} if turn.cut_off else None}
    if not request.get("stream"):
        return whole
    created = {"type": "response.created", "response": whole | {"output": []}}
    return [created, *events, {"type": f"response.{status}", "response": whole}]


def anthropic_message(turn, request):
    reason = "max_tokens" if turn.cut_off else "tool_use" if turn.calls else "end_turn"
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]}
    blocks = []  # Each is the block as it starts, what completes it, and its deltas.
    if turn.thinking:
        start = {"type": "thinking", "thinking": "", "signature": ""}
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(turn.thinking)]
        deltas.append({"type": "signature_delta", "signature": SIGNATURE})
        blocks.append((start, {"thinking": turn.thinking, "signature": SIGNATURE}, deltas))
        blocks.append(({"type": "redacted_thinking", "data": "c2VjcmV0"}, {}, []))
    if turn.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(turn.text)]
        blocks.append(({"type": "text", "text": ""}, {"text": turn.text}, deltas))
    for call_id, name, arguments in turn.calls:
        start = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(arguments)]
        blocks.append(
            (start, {} if request.get("stream") else {"input": json.loads(arguments)}, deltas)
        )
    if not request.get("stream"):
        content = [start | rest for start, rest, _ in blocks]
        return head | {"content": content, "stop_reason": reason, "usage": USAGE}
    events = [{"type": "message_start", "message": head | {"content": [], "usage": USAGE}}]
    for index, (start, _, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": USAGE}
    return [*events, end, {"type": "message_stop"}]


APIS = {"/chat/completions": completion, "/responses": response, "/v1/messages": anthropic_message}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        turn = self.server.turns.pop(0)
        reply = APIS[self.path.partition("?")[0]](turn, request)
        if isinstance(reply, dict):
            return (
                self.stall() if turn.stalls else self.start("application/json", json.dumps(reply))
            )
        self.start("text/event-stream", "")
        for event in reply:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            if turn.stalls and json.dumps(turn.text[:5]) in json.dumps(event):
                return self.stall()
        return None

    def start(self, content_type, body):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def stall(self):
        self.server.stalled.set()
        self.connection.settimeout(PATIENCE)
        if self.connection.recv(1) == b"":
            self.server.hung_up.set()

    def log_message(self, *arguments):
        pass


class ChatServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns, self.requests = [], []
        self.stalled, self.hung_up = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
