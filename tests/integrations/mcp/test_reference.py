"""Agents do real work on the official servers. `.ci/reference-servers` installs and runs this."""

import os
import subprocess
from pathlib import Path

import pytest
from toolmint.integrations.mcp import McpSession

from support import graph_of, request

SERVERS = Path(os.environ.get("TOOLMINT_REFERENCE_SERVERS", "")).absolute()
pytestmark = pytest.mark.skipif(
    "TOOLMINT_REFERENCE_SERVERS" not in os.environ, reason="run .ci/reference-servers"
)


@pytest.fixture
def work(cli, build, invoke, project):
    """Pull, generate, and have an agent make the calls one after another."""

    def work(program, args, *calls, **options):
        asks = ["--elicitation"] if options else []
        command = [str(SERVERS / program), *args]
        assert cli("pull", "--out", "s.json", *asks, "--", *command).exit_code == 0
        assert cli("pull", "--out", "s.json", *asks, "--check", "--", *command).exit_code == 0
        kind = build(project / "s.json").package.Toolkit
        turns = [[request(*call, str(number))] for number, call in enumerate(calls)]
        with McpSession.stdio(command[0], args, expect=kind, **options) as session:
            agent = graph_of("agent", kind(session).get_tools(), *turns)
            state = invoke(agent, {"messages": []})
        return [message for message in state["messages"] if message.type == "tool"]

    return work


def test_everything(work):
    total, weather, image, links, asked = work(
        "node_modules/.bin/mcp-server-everything",
        [],
        ("get-sum", {"a": 2, "b": 40}),
        ("get-structured-content", {"location": "Chicago"}),
        ("get-tiny-image", {}),
        ("get-resource-links", {"count": 2}),
        ("trigger-elicitation-request", {}),
        on_elicit=lambda question: {"name": "Ada"},
    )
    assert "42" in total.content and '"temperature"' in weather.content
    assert [b["data"][:5] for b in image.artifact["content"] if b["type"] == "image"] == ["iVBOR"]
    assert links.content.count("[resource_link: ") == 2
    assert "Ada" in asked.content


def test_filesystem(work, project):
    (folder := project / "allowed").mkdir()
    path, outside = str(folder / "note.txt"), str(project / "s.json")
    _, _, read, refused = work(
        "node_modules/.bin/mcp-server-filesystem",
        [str(folder)],
        ("write_file", {"path": path, "content": "one\ntwo\n"}),
        ("edit_file", {"path": path, "edits": [{"oldText": "two", "newText": "três"}]}),
        ("read_text_file", {"path": path}),
        ("read_text_file", {"path": outside}),
    )
    assert read.content == Path(path).read_text("utf-8") == "one\ntrês\n"
    assert (refused.status, "Access denied" in refused.content) == ("error", True)


def test_git(work, write, project):
    def git(*arguments):
        return subprocess.run(["git", *arguments], check=True, capture_output=True).stdout

    git("init")
    git("config", "user.name", "test")
    git("config", "user.email", "test@example.com")
    write("a.txt", "a")
    here = {"repo_path": str(project)}
    *_, log = work(
        "git/bin/mcp-server-git",
        [],
        ("git_add", here | {"files": ["a.txt"]}),
        ("git_commit", here | {"message": "Add a"}),
        ("git_log", here),
    )
    assert "Add a" in log.content
    assert git("log", "--format=%s", "--name-only").split() == [b"Add", b"a", b"a.txt"]
