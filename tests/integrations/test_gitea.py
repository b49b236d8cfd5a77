"""Tools that are generated from a real Gitea's own description, calling that server."""

import asyncio
import base64
import itertools
import json
import os
import re
from urllib.request import urlopen

import pytest
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from toolmint.integrations.http import HttpSession
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.scripts import script_tools
from toolmint.runtime import Executor, Policy, ToolError

from gitea_server import USER, gitea_program, running_gitea
from pages import settings_in_guide
from support import Built, graph_of, on_thread, replies, request, run_module

OPERATIONS = """
    createCurrentUserRepo repoGet repoDelete repoCreateFile repoGetContents repoGetRawFile
    repoDeleteFile issueCreateIssue issueGetIssue issueListIssues issueEditIssue issueDelete
    issueCreateIssueAttachment
""".split()
BYTES = bytes(range(256))
_numbers = itertools.count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if gitea_program() is None:
        assert not os.environ.get("TOOLMINT_REQUIRE_GITEA"), "Gitea is not installed."
        pytest.skip("Gitea is not installed.")
    with running_gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture(scope="module")
def snapshot(server, tmp_path_factory):
    path = tmp_path_factory.mktemp("schemas") / "gitea.json"
    assert pull(server, path).endswith("tools, written\n")
    return path


@pytest.fixture(scope="module")
def built(packages, snapshot):
    return Built(packages, snapshot, include=OPERATIONS)


@pytest.fixture
def session(server):
    headers = {"Authorization": f"token {server.token}"}
    with HttpSession(f"{server.url}/api/v1", headers=headers) as session:
        yield session


@pytest.fixture
def gitea(built, session):
    return built.package.Toolkit(session)


@pytest.fixture(params=["call", "acall"])
def call(request, built, gitea):
    """Make a typed call, in each of the two ways."""

    def call(name, /, **fields):
        typed = getattr(built.module(name), f"{name.title().replace('_', '')}Args")
        result = getattr(getattr(gitea, name), request.param)(typed(**fields))
        return asyncio.run(result) if request.param == "acall" else result

    return call


@pytest.fixture
def repo(gitea):
    """The arguments that name a new repository."""
    name = f"shop-{next(_numbers)}"
    gitea.create_current_user_repo.invoke({"body": {"name": name, "auto_init": True}})
    return {"owner": USER, "repo": name}


def pull(server, path, *options):
    address = ["--url", f"{server.url}/swagger.v1.json", "--out", path]
    done = run_module("toolmint", "pull", *address, *options, cwd=path.parent)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def encoded(data):
    return base64.b64encode(data).decode()


def test_the_snapshot_is_stable(server, snapshot):
    assert pull(server, snapshot, "--check").endswith("up to date\n")


def test_a_repository_is_created_and_deleted(call):
    name = f"new-{next(_numbers)}"
    created = call("create_current_user_repo", body={"name": name, "private": True})
    assert (created.full_name, created.owner.login) == (f"{USER}/{name}", USER)
    assert call("repo_get", owner=USER, repo=name).private is True
    assert call("repo_delete", owner=USER, repo=name) is None
    with pytest.raises(ToolError, match="HTTP 404"):
        call("repo_get", owner=USER, repo=name)


def test_a_file_in_a_folder(call, repo):
    file, text = repo | {"filepath": "docs/größe 100% #1?.md"}, "Größe\n"
    created = call("repo_create_file", **file, body={"content": encoded(text.encode())})
    assert created.content.path == file["filepath"]
    assert call("repo_get_contents", **file).content == encoded(text.encode())
    assert call("repo_get_raw_file", **file) == text.encode()
    # Gitea wants a body on this DELETE.
    deleted = call("repo_delete_file", **file, body={"sha": created.content.sha, "message": "Drop"})
    assert (deleted.commit.message, deleted.content) == ("Drop\n", None)


def test_issues_are_paged_edited_and_deleted(call, repo):
    for title in "ABCDE":
        call("issue_create_issue", **repo, body={"title": title})
    pages = [call("issue_list_issues", **repo, page=page, limit=2) for page in (1, 2, 3, 4)]
    assert ["".join(issue.title for issue in page) for page in pages] == ["ED", "CB", "A", ""]
    edited = call("issue_edit_issue", **repo, index=2, body={"state": "closed"})
    assert (edited.title, edited.state, edited.assignees) == ("B", "closed", None)
    call("issue_delete", **repo, index=3)
    assert [issue.title for issue in call("issue_list_issues", **repo)] == ["E", "D", "A"]
    assert [issue.number for issue in call("issue_list_issues", **repo, state="closed")] == [2]


def test_the_guides_settings_make_a_page_of_issues_a_tenth(packages, snapshot, session, repo):
    def toolkit(**options):
        built = Built(packages, snapshot, include=["issue*Issue", "issueListIssues"], **options)
        return built.package.Toolkit(session)

    package = settings_in_guide("gitea_tools")
    plain, shaped = toolkit(), toolkit(flatten=True, tools=package["tools"])
    for number in range(30):
        shaped.issue_create_issue.invoke(repo | {"title": f"Link {number} is broken"})
    whole, chosen = (each.issue_list_issues.invoke(repo) for each in (plain, shaped))
    print(f"Thirty issues: {len(whole):,} and {len(chosen):,} characters")
    assert len(json.loads(chosen)) == 30 and len(chosen) < len(whole) / 10


CLOSE_BROKEN = """
issues = issue_list_issues(owner={owner!r}, repo={repo!r}, state="open")
broken = [issue["number"] for issue in issues if "broken" in issue["title"]]
for number in broken:
    issue_edit_issue(owner={owner!r}, repo={repo!r}, index=number, body={{"state": "closed"}})
broken
"""


def test_a_script_does_a_task_for_fewer_bytes_than_plain_tools(
    packages, snapshot, gitea, session, repo
):
    """Of 30 issues, close the three that say "broken". Each side has only the two tools."""
    package = Built(packages, snapshot, include=["issueListIssues", "issueEditIssue"]).package
    for number in range(1, 31):
        title = f"Link {number} is {'slow' if number % 10 else 'broken'}"
        gitea.issue_create_issue.invoke(repo | {"body": {"title": title}})

    def edits(state):
        arguments = (repo | {"index": n, "body": {"state": state}} for n in (30, 20, 10))
        return [request("issueEditIssue", each, str(each["index"])) for each in arguments]

    def bytes_read(tools, *turns):
        graph = graph_of("agent", tools, *turns, checkpointer=InMemorySaver())
        state = graph.invoke({"messages": []}, on_thread())
        while questions := state.get("__interrupt__"):
            answers = {each.id: {"type": "approve"} for each in questions}
            state = graph.invoke(Command(resume=answers), on_thread())
        closed = json.loads(gitea.issue_list_issues.invoke(repo | {"state": "closed"}))
        assert [issue["number"] for issue in closed] == [30, 20, 10]
        for each in edits("open"):
            gitea.issue_edit_issue.invoke(each["args"])
        definitions = json.dumps([*map(convert_to_openai_tool, tools)])
        return len(definitions.encode()), len("".join(replies(state)).encode())

    def toolkit():
        policy, executor = Policy(confirm="unless_read_only"), Executor(
            approval=InterruptApproval()
        )
        return package.Toolkit(session, executor=executor, default_policy=policy)

    listing = [request("issueListIssues", repo | {"state": "open"})]
    plain = bytes_read(toolkit().get_tools(), listing, edits("closed"))
    (tool,) = script_tools(scripted := toolkit())
    script = bytes_read([tool], [request("run_script", {"code": CLOSE_BROKEN.format(**repo)})])
    print(f"Definitions and results: {plain} bytes with plain tools, {script} with a script")
    assert sum(script) < sum(plain) / 3
    assert sum(entry.attempts for entry in scripted.executor.ledger()) == 4


def test_binary_data_is_uploaded(call, repo, server):
    call("issue_create_issue", **repo, body={"title": "Broken"})
    upload = {"index": 1, "name": "dump.zip", "body": {"attachment": encoded(BYTES)}}
    attachment = call("issue_create_issue_attachment", **repo, **upload)
    with urlopen(f"{server.url}/attachments/{attachment.uuid}") as stored:
        assert (attachment.name, stored.read()) == ("dump.zip", BYTES)


def test_an_attachment_keeps_its_name(built, call, repo, server):
    call("issue_create_issue", **repo, body={"title": "Broken"})
    file = built.module("issue_create_issue_attachment").File(data=BYTES, name="Größe 1.zip")
    attachment = call("issue_create_issue_attachment", **repo, index=1, body={"attachment": file})
    with urlopen(f"{server.url}/attachments/{attachment.uuid}") as stored:
        assert (attachment.name, stored.read()) == ("Größe 1.zip", BYTES)


def test_a_model_and_typed_code_can_follow_a_next_page(gitea, repo, invoke):
    for title in "ABC":
        gitea.issue_create_issue.invoke(repo | {"body": {"title": title}})
    tool, args, titles = gitea.issue_list_issues, repo | {"limit": 2}, []
    while args:
        issues, _, told = invoke(tool, request(tool.name, args)).text.partition("\n\n")
        titles += [each["title"] for each in json.loads(issues)]
        link = re.search(r'Link: <.*[?&]page=(\d+).*>; rel="next"', told)
        args = link and args | {"page": int(link[1])}
    assert titles == ["C", "B", "A"]
    page = tool.call_with_headers(tool.args_model(**repo, limit=2))
    assert (len(page.result), page.status, page.headers["X-Total-Count"]) == (2, 200, "3")


def test_binary_data_is_downloaded_as_an_artifact(gitea, repo, invoke):
    file = repo | {"filepath": "data/all.bin"}
    invoke(gitea.repo_create_file, file | {"body": {"content": encoded(BYTES)}})
    message = invoke(gitea.repo_get_raw_file, request("repoGetRawFile", file))
    assert encoded(BYTES) in str(message.artifact)
    assert "256 bytes" in message.text and encoded(BYTES) not in message.text


def test_a_typed_download_gives_the_bytes(call, repo):
    for number, data in enumerate([BYTES, b'{"a":  1.0}', b"\xef\xbb\xbfmarked", b""]):
        file = repo | {"filepath": f"file-{number}.json"}
        call("repo_create_file", **file, body={"content": encoded(data)})
        assert call("repo_get_raw_file", **file) == data


def test_a_model_reads_the_servers_errors(gitea, repo, invoke):
    absent = invoke(gitea.issue_get_issue, request("issueGetIssue", repo | {"index": 99}))
    assert (absent.status, "HTTP 404" in absent.text) == ("error", True)
    untitled = request("issueCreateIssue", repo | {"body": {"title": ""}})
    refused = invoke(gitea.issue_create_issue, untitled)
    assert refused.status == "error"
    assert "HTTP 422" in refused.text and "[Title]: Required" in refused.text


def test_an_agent_writes_only_with_approval(built, session, gitea, repo, invoke):
    executor, policy = Executor(approval=InterruptApproval()), Policy(confirm="unless_read_only")
    tools = built.package.Toolkit(session, executor=executor, default_policy=policy).get_tools()
    turns = (
        [request("issueListIssues", repo)],
        [request("issueCreateIssue", repo | {"body": {"title": "Broken link"}})],
        [request("repoDelete", repo)],
    )
    agent = graph_of("agent", tools, *turns, checkpointer=InMemorySaver())

    def answer(state, name, kind):
        (question,) = state["__interrupt__"]
        assert question.value["name"] == name
        decision = {"type": kind, "question_id": question.value["question_id"]}
        return invoke(agent, Command(resume=decision), on_thread())

    def titles():
        typed = built.module("issue_list_issues").IssueListIssuesArgs(**repo)
        return [issue.title for issue in gitea.issue_list_issues.call(typed)]

    state = invoke(agent, {"messages": ["Report the broken link."]}, on_thread())
    assert titles() == []
    state = answer(answer(state, "issueCreateIssue", "approve"), "repoDelete", "reject")
    assert titles() == ["Broken link"]
    assert "Broken link" in replies(state)[1] and "__interrupt__" not in state
