"""Arguments that are added as a call leaves: what is generated for them, and what is refused."""

import json
import re
from typing import get_args

import pytest
from toolmint._views.providers import Provider
from toolmint.codegen import GenerationError, generate_package
from toolmint.integrations.http import HttpSession
from toolmint.testing import FakeSession, Recording

from openapi_parts import as_json, component, parameter, post
from scripted_api import Api
from support import INTEGER, STRING, obj, request, run_module, shown, tool

PROVIDERS = get_args(Provider)
SECRET = "k7Qw2Zr9Lm4Xv8Tn"
TOKEN, TENANT = {"token": SECRET}, {"tenant": "acme"}
TOOLS = [
    tool("send", obj(["token", "tenant"], token=STRING, tenant=STRING, n=INTEGER)),
    tool("ping", obj(token=STRING, n=INTEGER)),
    tool("search", obj(n=INTEGER)),
]
PACKAGE = '[[tool.toolmint.packages]]\nsources = ["t.json"]\noutput = "out"\n'
FORM = "application/x-www-form-urlencoded"


@pytest.fixture
def chat(build):
    return build(TOOLS, bound="tenant", values=TENANT, credentials="token", secrets=TOKEN)


def test_values_reach_only_the_tools_that_declare_them(chat):
    for name in chat.tools:
        chat.reply({"n": 1}, name)
    assert dict(chat.session.calls) == {
        "send": {"n": 1, **TENANT, **TOKEN},
        "ping": {"n": 1, **TOKEN},
        "search": {"n": 1},
    }


def test_a_model_neither_sees_nor_sends_one(chat):
    tools = [each for provider in (None, *PROVIDERS) for each in chat.toolkit.get_tools(provider)]
    views = [*map(shown, tools), *map(chat.toolkit.definitions, PROVIDERS)]
    assert "token" not in json.dumps(views)
    for each in tools:
        for key in ("token", "TOKEN"):
            reply = each.invoke(request(each.name, {"n": 1, key: "made-up"}))
            assert "is set by the application" in reply.content
    assert not chat.session.calls


def test_only_a_handler_gets_it_in_its_class(chat):
    ping = chat.module("ping")
    assert list(ping.PingArgs.model_fields) == ["n"]
    bound = ping.bind(lambda args, _: args.token == SECRET, credentials={"token": lambda _: SECRET})
    assert bound.call(ping.PingArgs()) is True


def test_a_missing_or_unknown_value_fails_at_once(chat):
    for make in (chat.package.Toolkit, chat.module("send").bind):
        with pytest.raises(TypeError, match="credentials"):
            make(chat.session, bound=TENANT)
        for wrong in ({}, TOKEN | TENANT):
            with pytest.raises(ValueError, match="credentials"):
                make(chat.session, bound=TENANT, credentials=wrong)


def test_a_pattern_picks_tools_by_source_name(build):
    built = build(TOOLS, credentials=["s*:token"], secrets=TOKEN)
    assert built.runs({"token": "its own"}, "ping")
    assert not built.runs({"tenant": "acme", "token": "its own"}, "send")


@pytest.mark.parametrize(
    ("bound", "credentials", "error"),
    [
        (["token"], [], "Move it from bound to credentials"),
        (["ping:token"], [], "Move it from bound to credentials"),
        (["tenant"], ["tenant"], "in both bound and credentials"),
        (["send:n"], ["ping:n"], "in both bound and credentials"),
        ([], ["tokn"], "but no tool takes such an argument"),
        ([], ["token", "search:token"], "but no tool takes such an argument"),
    ],
)
def test_what_generation_refuses(bound, credentials, error):
    with pytest.raises(GenerationError, match=error) as caught:
        generate_package(TOOLS, bound=bound, credentials=credentials)
    assert [each.code for each in caught.value.problems] == ["bad-config"]


USER = """
from toolmint.runtime import CallContext
from {0} import Credentials, Toolkit
from {0}.ping import PingArgs, PingFullArgs, bind
from {1} import Toolkit as Unbound

class Session:
    def execute(self, name: str, arguments: object, context: CallContext) -> None: ...
def ping(args: PingFullArgs, context: CallContext) -> str: return args.token
async def later(context: CallContext) -> str: return ""

good: Credentials = {{"token": lambda context: context.idempotency_key}}
Toolkit(Session(), bound={{"tenant": "a"}}, credentials=good).ping.call(PingArgs(n=1))
Unbound(Session(), credentials={{"token": later, "x-key": ["a"]}})
bind(ping, credentials={{"token": "a"}})
PingArgs(token="a")  # wrong
Toolkit(Session(), bound={{"tenant": "a"}})  # wrong
Toolkit(Session(), credentials=good)  # wrong
Toolkit(Session(), bound={{"tenant": "a"}}, credentials={{"token": 1}})  # wrong
Unbound(Session(), credentials={{"token": "a"}})  # wrong
Unbound(Session(), credentials={{"token": "a", "x-key": []}}, bound={{}})  # wrong
bind(ping)  # wrong
bind(ping, credentials={{"tokn": "a"}})  # wrong
bind(ping, credentials={{"token": "a"}}, bound={{"tenant": "a"}})  # wrong
"""


def test_mypy_finds_each_wrong_value_and_the_code_is_clean(chat, build, mypy, packages):
    # These have names that the generated code needs for itself.
    listed = {"x-key": {"type": "array", "items": STRING}}
    tools = [
        tool("credentials", obj(token=STRING, credentials_credentials=obj(a=STRING))),
        tool("list", obj(**listed)),
    ]
    odd = build(tools, credentials=["token", "x-key"], secrets=TOKEN | {"x-key": ["a"]})
    names = [chat.name, odd.name]
    (packages / "credentials_user.py").write_text(text := USER.format(*names))
    output = mypy("credentials_user.py", *names, cwd=packages).stdout
    lines = enumerate(text.splitlines(), 1)
    wrong = {f"credentials_user.py:{n}" for n, line in lines if line.endswith("# wrong")}
    assert set(re.findall(r"^(\S+): error", output, re.M)) == wrong, output
    for command in (["black", "--check", "--diff"], ["ruff", "check", "--extend-select=I"]):
        check = run_module(*command, *names, cwd=packages)
        assert check.returncode == 0, check.stdout + check.stderr


def test_a_fake_gets_it_and_a_recording_types_the_result(chat, build):
    fake = FakeSession(chat.package.Toolkit, {"ping": {"up": True}})
    with Recording("r.jsonl", fake) as session:
        chat.package.Toolkit(session, bound=TENANT, credentials=TOKEN).ping.invoke({"n": 1})
    assert fake.calls == [("ping", {"n": 1, **TOKEN})]
    typed = build(TOOLS, credentials="token", secrets=TOKEN, recordings="r.jsonl")
    assert list(typed.module("ping").PingResult.model_fields) == ["up"]


def test_the_cache_and_the_drift_check_follow_the_configuration(cli, write):
    write("t.json", TOOLS)
    for line in ('credentials = ["n"]', 'bound = ["n"]', 'credentials = ["ping:n"]', ""):
        write("pyproject.toml", PACKAGE + line)
        assert cli("generate", "--check").exit_code == 1
        assert cli("generate").exit_code == 0
        for options in ([], ["--no-cache"]):
            assert cli("generate", "--check", *options).exit_code == 0


@pytest.mark.parametrize("command", [["generate"], ["list"], ["lint"], ["show", "ping"]])
def test_each_command_takes_the_option_and_refuses_to_bind_one(cli, write, command):
    write("t.json", TOOLS)
    given = [*command, "t.json", *(["--out", "out"] if command == ["generate"] else [])]
    assert cli(*given, "--credential", "token").exit_code == 0
    assert cli(*given, "--credential", "tokn").exit_code == 2
    refused = cli(*given, "--bind", "token")
    assert refused.exit_code == 2 and "--credential" in refused.stderr
    write("pyproject.toml", PACKAGE)
    refused = cli(*command, "--credential", "token")
    assert refused.exit_code == 2 and "SOURCES" in refused.stderr


def test_init_keeps_it_and_says_where_the_value_goes(cli, write, project):
    write("t.json", TOOLS)
    assert cli("init", "t.json", "--bind", "token").exit_code == 2
    assert not (project / "pyproject.toml").exists()
    said = cli("init", "t.json", "--bind", "tenant", "--credential", "*:token").stdout
    assert 'Toolkit(session, bound={"tenant": ...}, credentials={"token": ...})' in said
    assert 'credentials = ["*:token"]' in (project / "pyproject.toml").read_text()
    assert cli("generate", "--check").exit_code == 0


def test_list_has_a_column_for_them(cli, write):
    write("t.json", TOOLS)
    rows = cli("list", "t.json", "--bind", "tenant", "--credential", "token").stdout.splitlines()
    cells = [re.split(r"\s\s+", row) for row in rows[:4]]
    assert [(row[0], row[1], *row[4:]) for row in cells] == [
        ("TOOL", "ARGUMENTS", "BOUND", "CREDENTIALS"),
        ("ping", "1", "nothing", "token"),
        ("search", "1", "nothing", "nothing"),
        ("send", "1", "tenant", "token"),
    ]
    listed = json.loads(cli("list", "t.json", "--credential", "token", "--json").stdout)
    assert [row["credentials"] for row in listed] == [["token"], [], ["token"]]


MESSAGE = obj(["token"], token=STRING, text=STRING) | {"additionalProperties": False}
SCHEMAS = {
    "Message": MESSAGE,
    "Signed": obj(["token"], token=STRING),
    "Thread": obj(token=STRING, parent=component("Thread")),
}


def posted(body, media_type="application/json", **more):
    source = post(requestBody=as_json(body, media_type) | {"required": True}, **more)
    return source | {"components": {"schemas": SCHEMAS}}


@pytest.mark.parametrize(
    ("media_type", "text"), [("application/json", '"{}":"{}"'), (FORM, "{}={}")]
)
@pytest.mark.parametrize(
    "body",
    [
        MESSAGE | {"example": {"token": "t", "text": "hi"}},
        component("Message"),
        {"allOf": [component("Signed"), obj(token={"minLength": 1}, text=STRING)]},
    ],
)
def test_a_field_of_a_body_can_be_one(build, body, media_type, text):
    built = build(posted(body, media_type), credentials="token", secrets=TOKEN)
    assert not built.codes and "token" not in json.dumps(shown(built.tool))
    with Api() as server, HttpSession(server.url) as session:
        act = built.package.Toolkit(session, credentials=TOKEN).act
        assert act.invoke(request("act", {"body": {"token": "made-up"}})).status == "error"
        act.invoke({"body": {"text": "hi"}})
        act.invoke({})
    sent = [re.split("[,&]", each.body.decode().strip("{}")) for each in server.arrivals]
    token = text.format("token", SECRET)
    assert sent == [[text.format("text", "hi"), token], [token]]


def test_a_body_that_needs_more_stays_required(build):
    body = {"allOf": [component("Signed"), obj(["text"], text=STRING)]}
    built = build(posted(body), credentials="token", secrets=TOKEN)
    assert shown(built.tool)["required"] == ["body"]


def test_a_schema_that_other_tools_share_is_left_as_it_was(build):
    source = posted(component("Message"))
    source["paths"]["/u"] = {"post": source["paths"]["/t"]["post"] | {"operationId": "other"}}
    built = build(source, credentials="act:token", secrets=TOKEN)
    assert built.runs({"body": {"token": "its own"}}, "other")


@pytest.mark.parametrize(
    "source",
    [
        tool("act", obj(options=obj(token=STRING))),
        tool("act", obj(token=STRING, child={"$ref": "#"})),
        posted({"oneOf": [component("Message"), obj(["url"], url=STRING)]}),
        posted(component("Thread")),
        posted({"type": "array", "items": MESSAGE}),
        posted(MESSAGE, FORM, parameters=[parameter("token", "header")]),
        post(parameters=[parameter("token"), parameter("token", "header")]),
    ],
)
def test_one_that_a_model_would_still_fill_in_gets_a_warning(project, source):
    (problem,) = generate_package([source, TOOLS[1]], credentials="token").problems
    assert (problem.code, problem.tool) == ("not-enforced", "act")
    assert "a model fills it in" in problem.message
