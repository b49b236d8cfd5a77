"""A successful reply loses the session's credentials, and nothing else."""

import json

import pytest
from mcp.client.oauth import BearerAuth
from toolmint.integrations.mcp import McpSession
from toolmint.runtime import ToolResultInvalid
from toolmint.testing import Recording

from raw_server import command
from support import request
from wire_server import on_call, reply, wire

KEY = "k7Qw2Zr9Lm4Xv8Tn3Bs6Hd1F"


def answering(result):
    return wire(on_call(lambda call: (200, reply(call["id"], result=result))))


def quoting(key):
    link = {"type": "resource_link", "name": "next", "uri": f"shop://rooms?k={key}"}
    image = {"type": "image", "mimeType": "image/png", "data": KEY}
    content = [{"type": "text", "text": f"As {key}."}, link, image]
    return {"content": content, "structuredContent": {key: [key]}, "_meta": {"seen": key}}


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        ("", {"headers": {"Authorization": f"Bearer {KEY}"}}),
        ("", {"headers": lambda _: {"X-Foo": KEY}}),
        ("", {"auth": BearerAuth(KEY)}),
        (f"?appid={KEY}", {}),
        (f"/{KEY}", {}),
    ],
)
def test_all_but_media_is_masked(one, ending, options):
    with (
        answering(quoting(KEY)) as server,
        McpSession.http(server.url + ending, **options) as session,
    ):
        message = one({}).package.Toolkit(session).act.invoke(request("act", {}))
    masked = quoting("***")
    masked["structured_content"] = masked.pop("structuredContent")
    assert message.artifact == masked and KEY not in message.text


def test_a_recording_has_no_credential(one, tmp_path):
    with answering({"content": [{"type": "text", "text": f"As {KEY}."}]}) as server:
        live = McpSession.http(server.url, headers={"X-Token": KEY})
        with live, Recording(file := tmp_path / "calls.jsonl", session=live) as session:
            one({}).package.Toolkit(session).act.invoke({})
    assert "As ***." in file.read_text()


@pytest.mark.parametrize("result", [{"content": KEY}, {"resultType": "task", "id": KEY}])
def test_nor_has_a_result_that_is_not_mcp(executor_for, result):
    with (
        answering(result) as server,
        McpSession.http(server.url, auth=BearerAuth(KEY)) as session,
        pytest.raises(ToolResultInvalid) as caught,
    ):
        executor_for(session).run_sync("act", {})
    assert "***" in str(caught.value.result) and KEY not in str(caught.value.result)


def test_a_masked_result_is_still_fit_to_store(executor_for):
    result = {"structuredContent": [73910482, float("nan")]}
    with answering(result) as server, McpSession.http(f"{server.url}?token=73910482") as session:
        assert executor_for(session).run_sync("act", {}) == ["***", "NaN"]


def test_what_a_process_is_given(executor_for, monkeypatch):
    monkeypatch.setenv("UNRELATED_TOKEN", KEY)
    monkeypatch.setenv("SHOP_TOKEN", "from-the-shell")
    env = {
        "API_TOKEN": "blue-horse-7",
        "HEADERS": json.dumps({"Authorization": "Bearer in-json-1", "Version": "2022-06-28"}),
        "DATABASE_URL": "postgresql://postgres:pa%24%24-word@localhost/shop_orders",
        "PGPASSWORD": "postgres",
        "PARTITION_KEY": "customer_id",
        "PAGE_ID": "023e105f4ecef8ad9ca31a8372d0c353",
    }
    options = ["--api-key", "red-horse-8", f"--appid={KEY[::-1]}", "-kfrom-the-shell"]
    options += ["--project", "4bf92f3577b34da6a3ce929d0e0e4736"]
    gone = ["blue-horse-7", "in-json-1", "pa$$-word", "red-horse-8", KEY[::-1], "from-the-shell"]
    kept = [
        KEY,
        "2022-06-28",
        "shop_orders",
        "postgres",
        "customer_id",
        env["PAGE_ID"],
        options[-1],
    ]
    program, *args = command()
    with McpSession.stdio(program, [*args, *options], env=env) as session:
        echoed = executor_for(session).run_sync("act", {"gone": gone, "kept": kept})
    assert json.loads(echoed) == {"gone": ["***"] * len(gone), "kept": kept}
