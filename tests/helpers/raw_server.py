"""An MCP server of the older protocols, written without the SDK so that it can misbehave.

As a program it takes its settings as JSON and uses stdio. `serving` runs it over HTTP.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ACT = {"name": "act", "inputSchema": {"type": "object"}}
SESSION_ERROR = {"code": -32602, "message": "The checkout session has expired."}


def log(settings, entry):
    if "log" in settings:
        with open(settings["log"], "a") as file:
            print(json.dumps(entry), file=file)


def logged(path, method):
    lines = Path(path).read_text().splitlines() if os.path.exists(path) else []
    return [entry for entry in map(json.loads, lines) if entry.get("method") == method]


def reply_to(request, settings):
    """The members of the reply, or `None` for silence. A call's arguments say what to answer."""
    method, params = request["method"], request.get("params", {})
    if "id" not in request or method in settings.get("ignore", ()):
        return None
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "raw", "version": "1"}}
        return {"result": {"protocolVersion": settings.get("protocol", "2025-06-18"), **about}}
    if method == "tools/list":
        pages = settings.get("pages", {"": {"tools": settings.get("tools", [ACT])}})
        text = json.dumps(pages[params.get("cursor", "")])
        return {"result": json.loads(text.replace("<TOKEN>", os.environ.get("API_TOKEN", "")))}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    arguments = params["arguments"]
    time.sleep(arguments.get("seconds", 0))
    echo = {"result": {"content": [{"type": "text", "text": json.dumps(arguments)}]}}
    return arguments.get("reply", echo)


def serve_stdio(settings):
    def send(message):
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    if settings.get("only_once") and any(map(is_running, started(settings["log"]))):
        sys.exit("Already running.")
    pids = [os.getpid()]
    if settings.get("child"):
        pids.append(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(90)"]).pid)
    log(settings, {"method": "start", "pids": pids, "env": dict(os.environ), "cwd": os.getcwd()})
    token = os.environ.get("API_TOKEN", "")
    print(settings.get("stderr", "").replace("<TOKEN>", token), file=sys.stderr, flush=True)
    print(settings.get("banner", ""), flush=True)
    for line in sys.stdin:
        log(settings, request := json.loads(line))
        arguments = request.get("params", {}).get("arguments", {})
        if request["method"] == settings.get("exit_on") or "die" in arguments:
            os._exit(3)
        if "last_words" in arguments:
            notice = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
            print(f"{json.dumps(notice)}\n" * 200, end="")
            send({"id": request["id"], **reply_to(request, settings)})
            os._exit(0)
        if "become" in arguments:
            settings |= arguments["become"]
        if "announce" in arguments:
            send({"method": "notifications/tools/list_changed"})
        if "print" in arguments:
            text = arguments["print"].replace("<ID>", str(request["id"]))
            sys.stdout.buffer.write(text.encode("latin-1"))
            sys.stdout.flush()
        elif "ask" in arguments:
            send({"id": "q", "method": "elicitation/create", "params": arguments["ask"]})
            answer = json.loads(sys.stdin.readline())
            content = [
                {"type": "text", "text": json.dumps(answer.get("result") or answer["error"])}
            ]
            send(
                {"id": request["id"], "result": {"content": content, "isError": "error" in answer}}
            )
        elif reply := reply_to(request, settings):
            send({"id": request["id"], **reply})
    if settings.get("linger"):
        threading.Event().wait(90)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        settings = self.server.settings
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session, login = settings.get("session", "first"), self.headers["Authorization"]
        if "token" in settings and login != f"Bearer {settings['token']}":
            return self.answer(401, {"error": f"bad login {login}"})
        if self.headers["Mcp-Session-Id"] not in (None, session):
            return self.answer(settings["forgotten"], {"error": "No valid session ID"})
        log(settings, request)
        arguments = request.get("params", {}).get("arguments", {})
        if "die" in arguments:
            return None
        if status := arguments.get("status", settings.get("status")):
            ids = {"own": request["id"], "null": None}
            body = {"jsonrpc": "2.0", "id": ids.get(arguments.get("id")), "error": SESSION_ERROR}
            return self.answer(status, body if "id" in arguments else "<html>")
        reply = reply_to(request, settings)
        if reply is None and "id" in request:
            return self.server.stopping.wait(90)
        body = reply and {"jsonrpc": "2.0", "id": request["id"], **reply}
        return self.answer(200 if reply else 202, body, session)

    def answer(self, status, body, session=None):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


@contextmanager
def serving(settings, port=0):
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.settings, server.stopping = settings, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/mcp"
        finally:
            server.stopping.set()
            server.shutdown()


def command(**settings):
    return [sys.executable, "-S", __file__, json.dumps(settings, default=str)]


def started(path):
    return [pid for entry in logged(path, "start") for pid in entry["pids"]]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


if __name__ == "__main__":
    serve_stdio(json.loads(sys.argv[1]))
