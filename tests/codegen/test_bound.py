"""Arguments that the application supplies, and that a model can neither see nor choose."""

import asyncio
import json
import re
import sys
from typing import get_args

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from toolmint._views.providers import Provider
from toolmint.codegen import GenerationError, generate_package
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.mcp import McpSession
from toolmint.runtime import (
    Decision,
    Executor,
    Hook,
    MemoryStore,
    Policy,
    ToolArgsInvalid,
    ToolFailed,
)

from support import (
    HELPERS,
    INTEGER,
    STRING,
    Recorder,
    graph_of,
    in_run,
    obj,
    on_thread,
    ref,
    replies,
    request,
    run_module,
    shown,
    tool,
)

PROVIDERS = get_args(Provider)
SECRET = "tenant-4711"
VALUES = {"owner": SECRET, "repoName": "site"}
TOOLS = [
    tool("issue_read", obj(["owner", "repoName", "n"], owner=STRING, repoName=STRING, n=INTEGER)),
    tool("teams", obj(owner=STRING, n=INTEGER)),
    tool("search", obj(query=STRING, n=INTEGER)),
]
PACKAGE = '[[tool.toolmint.packages]]\nsources = ["t.json"]\noutput = "out"\n'
ACME = {"owner": {"const": SECRET}}


@pytest.fixture
def github(build):
    return build(TOOLS, bound=[*VALUES], values=VALUES)


@pytest.fixture
def owned(one):
    """One tool, whose `owner` is bound."""
    return lambda schema, value=SECRET: one(schema, bound="owner", values={"owner": value})


def toolkit_of(built, values=VALUES, policy=None, **options):
    return built.package.Toolkit(
        built.session, bound=values, executor=Executor(**options), default_policy=policy
    )


def assert_refused(built, reply, reason="is set by the application"):
    assert (reply.status, built.session.calls) == ("error", [])
    assert reason in reply.content and SECRET not in reply.content


def test_values_reach_only_the_tools_that_declare_them(github):
    for name in github.tools:
        github.reply({"n": 1}, name)
    assert dict(github.session.calls) == {
        "issue_read": {"n": 1, **VALUES},
        "teams": {"n": 1, "owner": SECRET},
        "search": {"n": 1},
    }


def test_functions_are_asked_on_each_call_that_needs_them(github, invoke):
    asked = []

    async def repo(context):
        asked.append(context.call_id)
        return "site"

    toolkit = toolkit_of(github, {"owner": lambda context: context.call_id, "repoName": repo})
    for call_id, each in zip("abc", [toolkit.issue_read] * 2 + [toolkit.teams], strict=True):
        invoke(each, request(each.name, {"n": 1}, call_id))
    assert [args["owner"] for _, args in github.session.calls] == ["a", "b", "c"]
    assert asked == ["a", "b"]


OWNED = obj(["owner"], owner=STRING, n=INTEGER)
SHAPES = {
    "closed": OWNED | {"additionalProperties": False},
    "examples": OWNED | {"examples": [{"owner": "me", "n": 1}], "default": {"owner": "me"}},
    "reference": ref("call") | {"$defs": {"call": OWNED}},
    "allOf": {"allOf": [obj(["owner"], owner=STRING), obj(n=INTEGER)]},
    "oneOf": {"oneOf": [OWNED | {"required": ["owner", "n"]}, obj(["url"], url=STRING)]},
    "condition": OWNED | {"if": {"properties": ACME}, "then": {"required": ["n"]}},
    "dependents": OWNED | {"dependentRequired": {"owner": ["n"], "n": ["owner"]}},
    "count": OWNED | {"minProperties": 2, "maxProperties": 2},
    "unevaluated": {"allOf": [OWNED], "unevaluatedProperties": False},
    "undeclared": obj(["owner"], n=INTEGER),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_no_view_shows_a_bound_argument(owned, shape):
    built = owned(SHAPES[shape])
    tools = [built.toolkit.get_tools(each)[0] for each in (None, *PROVIDERS)]
    views = [[shown(each), each.description] for each in tools]
    text = json.dumps([views, [built.toolkit.definitions(each) for each in PROVIDERS]])
    assert "owner" not in text and SECRET not in text
    assert "owner" not in built.tool.args_model.model_fields
    for each in tools:
        each.invoke(request("act", {"n": 1}))
    assert built.session.calls == [("act", {"n": 1, "owner": SECRET})] * len(tools)


@pytest.mark.parametrize("provider", [None, *PROVIDERS])
def test_a_model_that_sends_one_is_refused(github, provider):
    for each in github.toolkit.get_tools(provider):
        for key in ("owner", "repoName", "repo_name", "OWNER"):
            for value in ("other", "site", None):
                call = request(each.name, {"n": 1, key: value})
                assert_refused(github, each.invoke(call))
                assert_refused(github, github.toolkit.handle_tool_call(call, provider=provider))


def test_a_declared_lookalike_is_the_models_own(owned):
    built = owned(obj(owner=STRING, Owner=STRING))
    built.reply({"Owner": "other"})
    assert built.session.calls == [("act", {"Owner": "other", "owner": SECRET})]


def test_a_pattern_binds_only_the_tools_with_such_a_source_name(build):
    built = build(TOOLS, bound=["issue_*:owner"], prefix="gh_", values={"owner": SECRET})
    assert_refused(built, built.reply({"n": 1, "repoName": "a", "owner": "b"}, "issue_read"))
    assert built.runs({"owner": "other"}, "teams")


@pytest.mark.parametrize("entry", ["ownr", "repo_name", "search:owner", "nope_*:owner", "", "a:"])
def test_a_name_that_matches_no_tool_fails_generation(entry):
    with pytest.raises(GenerationError, match="but no tool takes such an argument"):
        generate_package(TOOLS, bound=["owner", entry])


def test_a_missing_or_unknown_value_fails_at_once(github):
    for make in (github.package.Toolkit, github.module("issue_read").bind):
        with pytest.raises(TypeError, match="bound"):
            make(Recorder())
        with pytest.raises(ValueError, match=r"bound needs a value.*repoName"):
            make(Recorder(), bound={"owner": "a"})
        with pytest.raises(ValueError, match=r"bound names 'ownr'.*owner"):
            make(Recorder(), bound={"ownr": "a", "repoName": "b"})


@pytest.mark.parametrize("edit", [{"n": 2}, {"n": 2, **VALUES}])
def test_an_approver_sees_the_whole_call_and_may_edit_the_rest(github, edit):
    seen = []

    def approval(asked):
        seen.append(asked.args)
        return Decision(approved=True, edited_args=edit)

    hooks = [Hook(before=lambda call: seen.append(call.args))]
    toolkit = toolkit_of(github, policy=Policy(confirm=True), approval=approval, hooks=hooks)
    reply = toolkit.issue_read.invoke(request("issue_read", {"n": 1}))
    assert seen == [{"n": n, **VALUES} for n in (1, 1, 2)]
    assert github.session.calls == [("issue_read", {"n": 2, **VALUES})]
    assert "reviewer changed" in reply.content and SECRET not in reply.content


@pytest.mark.parametrize("key", ["owner", "repoName", "Owner"])
def test_an_approver_cannot_change_or_add_one(github, key):
    decision = Decision(approved=True, edited_args={"n": 1, key: "other"})
    toolkit = toolkit_of(github, policy=Policy(confirm=True), approval=lambda _: decision)
    assert_refused(github, toolkit.teams.invoke(request("teams", {"n": 1})))


@pytest.mark.parametrize("kind", ["agent", "graph"])
def test_a_graph_binds_from_its_context_across_a_pause(github, kind):
    values = VALUES | {"owner": lambda context: context.runtime.context["owner"]}
    toolkit = toolkit_of(github, values, Policy(confirm=True), approval=InterruptApproval())
    turns = [request("teams", {"n": 1}, "a")], [request("search", {"owner": "other"}, "b")]
    graph = graph_of(kind, toolkit.get_tools(), *turns, checkpointer=InMemorySaver())
    graph.invoke({"messages": ["Go."]}, on_thread(), context={"owner": SECRET})
    edit = {"type": "edit", "edited_action": {"name": "teams", "args": {"n": 2, "owner": SECRET}}}
    resume = Command(resume={"decisions": [edit]})
    state = graph.invoke(resume, on_thread(), context={"owner": SECRET})
    assert github.session.calls == [("teams", {"n": 2, "owner": SECRET})]
    assert len(replies(state)) == 2 and SECRET not in repr(state["messages"])


def test_a_tool_whose_arguments_are_all_bound_shows_none(owned):
    built = owned(obj(["owner"], owner=STRING))
    for provider in (None, *PROVIDERS):
        (act,) = built.toolkit.get_tools(provider)
        assert not shown(act).get("properties")
        assert act.invoke(request("act", {})).status == "success"


def test_an_edit_cannot_turn_one_into_true(owned):
    built = owned(obj(owner={}), 1)
    decision = Decision(approved=True, edited_args={"owner": True})
    toolkit = toolkit_of(built, {"owner": 1}, Policy(confirm=True), approval=lambda _: decision)
    assert_refused(built, toolkit.act.invoke(request("act", {})))


def test_a_hook_cannot_lose_an_optional_one(github):
    toolkit = toolkit_of(github, hooks=[Hook(before=lambda call: {"n": 2})])
    with pytest.raises(ToolFailed, match="lost the bound"):
        toolkit.teams.invoke(request("teams", {}))
    assert not github.session.calls


@pytest.mark.parametrize(
    "policy",
    [{"confirm": True}, {"once_per": ["n"]}, {"once_per_run": True}, {"max_calls_per_run": 1}],
)
def test_no_refusal_shows_a_bound_value(github, policy):
    toolkit = toolkit_of(
        github, policy=Policy(**policy), approval=lambda _: False, store=MemoryStore()
    )
    config = {"configurable": {"thread_id": "thread", "run_id": "run"}}
    for call_id, n in zip("abc", [1, 1, "x"], strict=True):
        assert SECRET not in toolkit.teams.invoke(request("teams", {"n": n}, call_id), config).text


def test_the_cache_tells_bound_values_apart(github):
    values = VALUES | {"owner": lambda context: context.run_id}
    policy = Policy(cache_ttl=60, cache_scope="global", read_only=True)
    teams = toolkit_of(github, values, policy).teams
    for run_id in "aba":
        teams.call(teams.args_model(n=1), context=in_run(run_id))
    assert [args["owner"] for _, args in github.session.calls] == ["a", "b"]


def closed(**properties):
    return obj(owner=STRING, **properties) | {"additionalProperties": False}


def form(kind, owner):
    return obj(["kind", "owner"], kind={"const": kind}, owner=owner)


@pytest.mark.parametrize(
    ("schema", "args", "reason"),
    [
        (OWNED, {"n": "x"}, "n: expected integer"),
        (OWNED, {"n": float("nan")}, "n: "),
        (OWNED | {"minProperties": 2}, {}, "at least 1 key"),
        (SHAPES["closed"], {"x": 1}, '(allowed: "n")'),
        (SHAPES["condition"], {}, "n: is required"),
        (SHAPES["oneOf"], {"n": 1, "url": "a"}, "fit no form"),
        ({"oneOf": [closed(a=STRING), closed(b=STRING, c=STRING)]}, {"a": "", "b": ""}, "allowed"),
        (OWNED | {"not": {"required": ["owner", "n"]}}, {"n": 1}, "fit no form"),
        ({"oneOf": [form("user", STRING), form("id", INTEGER)]}, {"kind": "id"}, "fit no form"),
        (
            SHAPES["condition"] | {"then": {"anyOf": [{"required": ["n"]}, {"required": ["m"]}]}},
            {},
            "fit no form",
        ),
    ],
)
def test_what_a_model_can_mend_is_told_to_it_without_the_value(owned, schema, args, reason):
    built = owned(schema)
    assert_refused(built, built.reply(args), reason)


def failing(context):
    raise KeyError(SECRET)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (OWNED, [SECRET]),
        (OWNED, {SECRET}),
        (OWNED, failing),
        (obj(owner=STRING), None),
        (obj(owner=STRING), lambda context: None),
        (obj(owner=INTEGER), True),
        (obj(owner=STRING | {"maxLength": 3}), SECRET),
        (OWNED | {"not": {"properties": ACME}}, SECRET),
        ({"anyOf": [obj([key], owner=INTEGER) for key in "ab"] + [obj(owner=False)]}, SECRET),
        ({"anyOf": [obj(owner=INTEGER), obj(owner={"type": "boolean"})]}, SECRET),
    ],
)
def test_a_bad_value_is_the_applications_failure(owned, schema, value):
    built = owned(schema, value)
    with pytest.raises(ToolFailed, match="bound"):
        built.reply({"n": 1})
    act = toolkit_of(built, {"owner": value}, Policy(show_failures=True)).act
    assert_refused(built, act.invoke(request("act", {"n": 1})), "failed")


def test_none_is_sent_as_null_where_the_schema_takes_it(owned):
    built = owned(obj(owner={"type": ["string", "null"], "default": "me"}), None)
    act = built.module().bind(lambda args, _: [args.owner, args.to_wire()], bound={"owner": None})
    assert act.call(act.args_model()) == [None, {"owner": None}]


def test_typed_callers_leave_them_out_and_typed_handlers_get_them(github):
    module = github.module("issue_read")

    async def read(args, context):
        assert type(args) is module.IssueReadFullArgs
        return [args.owner, args.repo_name, args.n]

    methods = dict.fromkeys(github.tools, staticmethod(read))
    handlers = type("Mine", (github.package.Handlers,), methods)()
    toolkit = github.package.Toolkit(handlers, bound=VALUES)
    for each in (toolkit.issue_read, module.bind(read, bound=VALUES)):
        args = each.args_model(n=1)
        assert each.call(args) == asyncio.run(each.acall(args)) == [SECRET, "site", 1]
        for extra in ("owner", "repo_name"):
            with pytest.raises(ToolArgsInvalid, match="is set by the application"):
                each.call(each.args_model(n=1, **{extra: "other"}))
    whole = handlers.execute("issue_read", {"n": 1, **VALUES}, in_run())
    assert asyncio.run(whole) == [SECRET, "site", 1]


def test_a_nested_value_of_the_same_schema_is_not_bound(owned):
    built = owned(obj(owner=STRING, parts={"type": "array", "items": {"$ref": "#"}}))
    act = built.module().bind(
        lambda args, _: [each.owner for each in (args, *args.parts)], bound={"owner": SECRET}
    )
    args = act.args_model.from_wire({"parts": [{}, {"owner": "other"}]})
    assert act.call(args) == [SECRET, None, "other"]
    for provider in PROVIDERS:
        assert "%" not in json.dumps(built.toolkit.definitions(provider))


def test_an_mcp_server_gets_the_whole_call(build):
    schema = obj(["text"], text=STRING, times=INTEGER | {"default": 1})
    built = build(tool("repeat", schema), bound="text", values={"text": "ab"})
    server = [str(HELPERS / "sdk_server.py")]
    with McpSession.stdio(sys.executable, server, expect=built.package.Toolkit) as session:
        repeat = built.package.Toolkit(session, bound={"text": "ab"}).repeat
        assert "abab" in repeat.invoke(request("repeat", {"times": 2})).text


ODD = [
    "from",
    "x-org",
    "größe",
    "所有者",
    'a"b\\',
    "$id",
    "_x",
    "str",
    "model_config",
    "a:b",
    "A" * 90,
]
USER = """
from toolmint.runtime import CallContext
from {0} import Bound, Toolkit
from {0}.issue_read import IssueReadArgs, IssueReadFullArgs, bind

class Session:
    def execute(self, name: str, arguments: object, context: CallContext) -> None: ...
def read(args: IssueReadFullArgs, context: CallContext) -> str: return args.owner
def text(context: CallContext) -> str: return ""
async def later(context: CallContext) -> str: return ""
def number(context: CallContext) -> int: return 1
async def late_number(context: CallContext) -> int: return 1
def nothing() -> str: return ""

good: Bound = {{"owner": lambda context: context.run_id, "repoName": "b"}}
Toolkit(Session(), bound=good).issue_read.call(IssueReadArgs(n=1))
IssueReadArgs(n=1, owner="a")  # wrong
Toolkit(Session())  # wrong
bind(read)  # wrong
"""
GIVEN = {
    '{"owner": text, "repoName": later}': "",
    '{"owner": "a"}': "# wrong",
    '{"ownr": "a", "repoName": "b"}': "# wrong",
    '{"owner": "a", "repoName": "b", "more": "c"}': "# wrong",
    **{
        f'{{"owner": {value}, "repoName": "b"}}': "# wrong"
        for value in ("1", "None", "number", "late_number", "nothing", "lambda context: 1")
    },
}


@pytest.fixture
def odd(build):
    """Names that Python cannot spell, or that the generated code needs for itself."""
    tags, inner = {"type": "array", "items": STRING}, obj(a=STRING)
    tools = [
        tool("act", obj(**dict.fromkeys(ODD, STRING), bound_value=inner, typed_dict=inner | OWNED)),
        tool("act_full", obj(tags=tags)),
        tool("list", obj(tags=tags, act_bound=inner)),
        tool("super", obj(tags=tags, child={"$ref": "#"})),
    ]
    values = dict.fromkeys(ODD, SECRET) | {"tags": ["a"]}
    return build(tools, bound=[f"*:{name}" for name in values], values=values), values


def test_any_name_can_be_bound(odd):
    built, values = odd
    toolkit = built.package.Toolkit(built.session, bound=values)
    for key in [
        *ODD,
        *built.module().ActFullArgs.model_fields.keys() - {"bound_value", "typed_dict"},
    ]:
        assert_refused(built, toolkit.act.invoke(request("act", {key: "other"})))
    del values["tags"]
    act = built.module().bind(lambda args, _: args.to_wire(), bound=values)
    assert act.call(act.args_model()) == values


def test_mypy_finds_each_wrong_value_and_the_code_is_clean(github, odd, build, mypy, packages):
    shapes = [tool(name, schema) for name, schema in SHAPES.items()]
    names = [github.name, odd[0].name, build(shapes, bound="owner", values=ACME).name]
    calls = [
        f"{start}, bound={given})  {verdict}"
        for start in ("Toolkit(Session()", "bind(read")
        for given, verdict in GIVEN.items()
    ]
    lines = [*USER.format(github.name).splitlines(), *calls]
    (packages / "bound_user.py").write_text("\n".join(lines))
    output = mypy("bound_user.py", *names, cwd=packages).stdout
    wrong = {f"bound_user.py:{n}" for n, line in enumerate(lines, 1) if line.endswith("# wrong")}
    assert set(re.findall(r"^(\S+): error", output, re.M)) == wrong, output
    for command in (["black", "--check", "--diff"], ["ruff", "check", "--extend-select=I"]):
        check = run_module(*command, *names, cwd=packages)
        assert check.returncode == 0, check.stdout + check.stderr


@pytest.mark.parametrize(
    ("schemas", "hint"),
    [
        ([INTEGER, {"type": "number"}], "int"),
        ([STRING, {"type": ["string", "null"]}, {}], "str"),
        ([STRING, {"enum": ["a", "b"]}, {"enum": ["b", "c"]}], 'Literal["b"]'),
        ([{"type": "array"}, {"type": "array", "items": STRING}], "list[str]"),
        ([STRING, INTEGER], "str | int"),
        ([{}], "Any"),
    ],
)
def test_the_type_is_what_every_tool_takes(schemas, hint):
    tools = [tool(f"tool_{n}", obj(owner=each)) for n, each in enumerate(schemas)]
    code = generate_package(tools, bound=["owner"]).files["__init__.py"]
    assert f"    owner: BoundValue[{hint}]\n" in code


def test_the_cache_and_the_drift_check_follow_the_configuration(cli, write):
    write("t.json", TOOLS)
    for bound in ([], ["owner"], ["teams:owner"], ["owner", "repoName"], ["owner"], []):
        write("pyproject.toml", f"{PACKAGE}bound = {json.dumps(bound)}")
        assert cli("generate", "--check").exit_code == 1
        assert cli("generate").exit_code == 0
        assert cli("generate", "--check", "--no-cache").exit_code == 0
    for _ in range(2):
        write("pyproject.toml", PACKAGE + 'bound = ["ownr"]')
        for command in ("generate", "list", "lint"):
            result = cli(command)
            assert result.exit_code == 2 and "no tool takes such an argument" in result.output


def test_the_option_binds_as_the_configuration_does(cli, write):
    write("t.json", TOOLS)
    write("pyproject.toml", PACKAGE + 'bound = ["repoName", "owner"]')
    cli("generate", "t.json", "--out", "out", "--bind", "owner", "--bind", "repoName")
    assert cli("generate", "--check").exit_code == 0
    for command in ("generate", "list"):
        assert cli(command, "--bind", "owner").exit_code == 2


def test_list_shows_the_tools_with_nothing_bound(cli, write):
    write("t.json", TOOLS)
    rows = cli("list", "t.json", "--bind", "owner", "--bind", "repoName").output.splitlines()
    cells = [re.split(r"\s\s+", row) for row in rows[:4]]
    assert [(row[0], row[1], row[4]) for row in cells] == [
        ("TOOL", "ARGUMENTS", "BOUND"),
        ("issue_read", "1", "owner, repoName"),
        ("search", "2", "nothing"),
        ("teams", "1", "owner"),
    ]
    assert rows[-1].startswith("1 tool with nothing bound")
    assert "bound" not in cli("list", "t.json").output.lower()


def test_lint_judges_only_what_a_model_is_shown(cli, write):
    write("t.json", [tool("act", obj(owner={"type": "array"}))])
    write("pyproject.toml", PACKAGE)
    assert "array-without-items" in cli("lint").output
    write("pyproject.toml", PACKAGE + f'bound = ["owner"]\nproviders = {json.dumps(PROVIDERS)}')
    assert "no findings" in cli("lint").output
