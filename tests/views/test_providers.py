"""Each provider's view of a schema, and the way back from a call."""

import json
import random
from typing import get_args

import jsonschema
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from toolmint.integrations.langchain import Provider
from toolmint.runtime import Executor

import random_schemas
from provider_payloads import broken_rules, nodes, outline, sent_schemas
from random_schemas import DOUBLINGS, SEED, TOOLS, Schemas, same_json
from support import INTEGER, STRING, Built, exact, obj, on_thread, ref, request, tool
from view_writer import CannotSay, written

PROVIDERS = get_args(Provider)
NULLABLE = {"type": ["string", "null"]}
NULL = {"set_to": None}
LOOKS_LIKE_NULL = obj(["set_to"], set_to=NULLABLE) | {"type": ["object", "null"]}
CLOSED = {"additionalProperties": False}
TREE = {"$defs": {"node": obj(label=STRING, children={"type": "array", "items": ref("node")})}}


def nested(inner, holding=dict):
    """Ten levels, which is all that strict mode takes."""
    for _ in range(9):
        inner = holding(a=inner)
    return inner


def arrives(built, provider, args):
    """What the session gets, or else what the model is told."""
    built.session.calls.clear()
    (viewed,) = built.toolkit.get_tools(provider=provider)
    reply = viewed.invoke(request("act", args))
    return built.session.calls[0][1] if reply.status == "success" else reply.content


def view(built, provider):
    return sent_schemas(provider, built.toolkit.get_tools(provider))["act"]


@pytest.mark.parametrize(
    ("provider", "schema", "sent", "received"),
    [
        (
            "openai-strict",
            obj(a=STRING, b=NULLABLE, rows={"type": "array", "items": obj(c=INTEGER, d=NULLABLE)}),
            {"a": None, "b": None, "rows": [{"c": None, "d": None}]},
            {"rows": [{}]},
        ),
        (
            "openai-strict",
            obj(b=NULLABLE, n={"type": "null"}, rows={"type": "array", "items": obj(d=NULLABLE)}),
            {"b": NULL, "n": NULL, "rows": [{"d": NULL}, {"d": "null"}]},
            {"b": None, "n": None, "rows": [{"d": None}, {"d": "null"}]},
        ),
        ("openai-strict", obj(["v"], v=NULLABLE), {"v": None}, {"v": None}),
        ("openai-strict", obj(v=LOOKS_LIKE_NULL), {"v": NULL}, {"v": {"set_to": None}}),
        ("openai-strict", obj(v=LOOKS_LIKE_NULL), {"v": {"set_to_": None}}, {"v": None}),
        ("openai-strict", nested(obj(v=NULLABLE), obj), nested({"v": "null"}), nested({"v": None})),
        (
            "openai-strict",
            {
                "oneOf": [
                    obj(["do"], do={"const": "a"}, who=NULLABLE),
                    obj(["do"], do={"const": "b"}),
                ]
            },
            {"do": "b", "who": None},
            {"do": "b"},
        ),
        (
            "openai-strict",
            obj(a=NULLABLE, b=NULLABLE) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
            {"a": None, "b": "x"},
            {"b": "x"},
        ),
        (
            "openai-strict",
            obj(v=obj(a=NULLABLE)) | {"patternProperties": {"v": obj(a=STRING)}},
            {"v": {"a": None}, "additional_properties": None},
            {"v": {}},
        ),
        (
            "openai-strict",
            obj(["k"], k=STRING, x=NULLABLE, y=INTEGER, z=NULLABLE)
            | {"dependentRequired": {"x": ["y"], "k": ["z"]}},
            {"k": "a", "x": None, "y": None, "z": NULL},
            {"k": "a", "z": None},
        ),
        ("openai-strict", obj(v={"type": "object"}), {"v": '{"a": null}'}, {"v": {"a": None}}),
        (
            "openai-strict",
            obj(a={}, b={}, c={}),
            {"a": None, "b": "null", "c": "x"},
            {"b": None, "c": "x"},
        ),
        (
            "openai-strict",
            obj(a=STRING) | {"additionalProperties": INTEGER},
            {"a": None, "additional_properties": '{"b": 1}'},
            {"b": 1},
        ),
        (
            "openai-strict",
            obj(v=ref("node")) | TREE,
            {"v": {"label": None, "children": ['{"label": null, "children": ["{}"]}']}},
            {"v": {"children": [{"children": [{}]}]}},
        ),
        ("gemini", obj(v={"enum": [1, 2]}, w=STRING), {"v": "2", "w": "2"}, {"v": 2, "w": "2"}),
        (
            "gemini",
            obj(v={"enum": [1, "1"]}, w={"enum": [""]}),
            {"v": '"1"', "w": '""'},
            {"v": "1", "w": ""},
        ),
        ("gemini", obj(v={"type": "object"}), {"v": {"as": "it is"}}, {"v": {"as": "it is"}}),
        (
            "gemini",
            obj(**{"x-y": obj(**{"2d": INTEGER})}),
            {"x_y": {"key_2d": 1}},
            {"x-y": {"2d": 1}},
        ),
        (
            "anthropic",
            obj(**{"$top": INTEGER, "rows": {"items": obj(**{"a b": STRING})}, "free": {}}),
            {"top": 1, "rows": [{"a_b": "x"}], "free": {"top": 1}},
            {"$top": 1, "rows": [{"a b": "x"}], "free": {"top": 1}},
        ),
    ],
)
def test_a_call_is_turned_back(one, provider, schema, sent, received):
    built = one(schema)
    assert broken_rules(provider, view(built, provider)) == set()
    assert exact(arrives(built, provider, sent)) == exact(received)


@pytest.mark.parametrize(
    ("schema", "sent", "cause"),
    [
        (obj(v=STRING | {"minLength": 2}), {"v": "a"}, "v: expected a length of at least 2"),
        (obj(["v"], v=STRING), {"v": None}, "v: expected string, got null"),
        (obj(v={"type": "object"}), {"v": "{'a': 1}"}, "v: is not valid JSON text"),
        (obj(v={"type": "object"}), {"v": '{"a": NaN}'}, "v: is not valid JSON text"),
        (obj(v={"type": "object"}), {"v": "[" * 100_000}, "v: is not valid JSON text"),
        (obj(v={"type": "object"}), {"v": "[]"}, "v: expected object"),
        (
            obj(a=STRING) | {"additionalProperties": STRING},
            {"a": "1", "additional_properties": '{"a": "2"}'},
            "only further keys",
        ),
        (obj() | CLOSED, {"v": {1}}, "not a JSON value"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("provider", ["openai-strict", "gemini"])
def test_the_source_schema_is_still_enforced(one, provider, schema, sent, cause):
    assert cause in arrives(one(schema), provider, sent)


def test_a_rule_that_a_provider_cannot_take_moves_into_the_description(one):
    rules = {"description": "A code.", "pattern": "^a", "minLength": 2, "default": "ab"}
    built = one(obj(["v"], v=STRING | rules))
    assert view(built, "anthropic")["properties"]["v"] == STRING | rules
    assert view(built, "openai-strict")["properties"]["v"] == {
        "type": "string",
        "pattern": "^a",
        "description": 'A code.\nminLength: 2\ndefault: "ab"',
    }
    text = view(built, "gemini")["properties"]["v"]["description"]
    assert text == 'A code.\npattern: ^a\nminLength: 2\ndefault: "ab"'


def test_optional_nested_keys_stay_optional_through_the_gemini_adapter(one):
    inner = obj(["a"], a=STRING, b=NULLABLE | {"description": "B."})
    sent = view(one(obj(v=obj(w=inner), rows={"type": "array", "items": obj(x=inner)})), "gemini")
    said = set(outline(sent))
    assert said >= {
        (".v", "object None []"),
        (".v.w", "object None ['a']"),
        (".rows[].x.b", "null"),
    }
    assert json.dumps(sent).count('"B."') == 2


def test_plain_definitions_keep_references_and_have_their_own_way_back(one):
    built = one(obj(["v"], v=ref("node")) | TREE)
    (openai,), (strict,), (anthropic,), (gemini,) = map(built.toolkit.definitions, PROVIDERS)
    assert (
        openai["function"]["parameters"]
        == anthropic["input_schema"]
        == obj(["v"], v=ref("node")) | TREE
    )
    assert strict["function"]["strict"] and json.dumps(strict).count("#/$defs/node") == 2
    assert broken_rules("openai-strict", strict["function"]["parameters"]) == set()
    assert "$ref" not in json.dumps(gemini) and gemini["name"] == "act"
    sent = {"v": {"label": None, "children": [{"label": "a", "children": None}]}}
    built.toolkit.handle_tool_call(request("act", sent), provider="openai-strict")
    assert built.session.calls == [("act", {"v": {"children": [{"label": "a"}]}})]


def test_the_strict_view_is_unharmed_when_an_agent_turns_strict_mode_on(one):
    class Reply(BaseModel):
        text: str

    class Stop(Exception):
        pass

    class Watched(ChatOpenAI):
        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            raise Stop(self._get_request_payload(messages, **kwargs)["tools"])

    tools = one(obj(a=STRING, b={"type": "object"})).toolkit.get_tools(provider="openai-strict")
    before = json.loads(json.dumps(tools[0].args_schema))
    model = Watched(model="gpt-4o", api_key="unused", base_url="http://127.0.0.1:9")
    with pytest.raises(Stop) as caught:
        create_agent(model, tools, response_format=Reply).invoke({"messages": ["Hi."]})
    function = caught.value.args[0][0]["function"]
    assert function["strict"] and function["parameters"] == before


def test_a_typed_call_is_not_turned_back_and_policy_still_applies(one):
    built = one(obj(v={}))
    (viewed,) = built.toolkit.get_tools("gemini")
    viewed.call(viewed.args_model(v="1"))
    assert built.session.calls == [("act", {"v": "1"})]
    assert (viewed.spec, viewed.executor) == (built.tool.spec, built.tool.executor)


def test_an_unknown_provider(one):
    with pytest.raises(ValueError, match=r"Unknown provider 'claude'\. Use one of: openai, "):
        one({}).toolkit.get_tools(provider="claude")


@pytest.mark.parametrize("kind", DOUBLINGS)
def test_views_of_references_that_double_stay_small(one, kind):
    levels = {f"level_{n}": DOUBLINGS[kind](ref(f"level_{n + 1}")) for n in range(40)}
    built = one(obj(v=ref("level_0")) | {"$defs": levels | {"level_40": obj(end=STRING)}})
    for provider in PROVIDERS:
        assert (
            len(json.dumps([view(built, provider), built.toolkit.definitions(provider)])) < 300_000
        )
        assert broken_rules(provider, view(built, provider)) == set()


@pytest.fixture(scope="module")
def random_tools(packages):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(random_schemas, "KEYS", [*random_schemas.KEYS, "$top", "x-y"])
        maker = Schemas(random.Random(f"{SEED}/views"), 2020)
        schemas = {f"tool_{n}": maker.root() for n in range(TOOLS * 3)}
        values = {
            name: [maker.value(each, each) for _ in range(20)] for name, each in schemas.items()
        }
    calls = {
        name: list(filter(jsonschema.Draft202012Validator(each).is_valid, values[name]))
        for name, each in schemas.items()
    }
    return calls, schemas, Built(packages, [tool(name, each) for name, each in schemas.items()])


def test_random_schemas_meet_every_providers_rules(random_tools):
    toolkit = random_tools[2].toolkit
    for provider in PROVIDERS:
        sent = sent_schemas(provider, toolkit.get_tools(provider))
        for each, plain in zip(
            toolkit.get_tools(provider), toolkit.definitions(provider), strict=True
        ):
            assert broken_rules(provider, sent[each.name]) == set(), (provider, each.args_schema)
            if provider == "gemini" and "parameters" in plain:
                assert set(outline(sent[each.name])) == set(outline(plain["parameters"]))
            if provider == "openai-strict":
                assert sent[each.name] | {"description": ""} == each.args_schema | {
                    "description": ""
                }
                assert broken_rules(provider, plain["function"]["parameters"]) == set()


@pytest.mark.parametrize(
    ("provider", "route"),
    [("openai-strict", "langchain"), ("openai-strict", "sdk"), ("gemini", "sdk")],
)
def test_a_valid_call_written_as_the_view_asks_arrives_as_the_original(
    random_tools, provider, route
):
    calls, schemas, built = random_tools
    is_strict, valid, said = provider == "openai-strict", 0, 0
    for each, plain in zip(
        built.toolkit.get_tools(provider), built.toolkit.definitions(provider), strict=True
    ):
        schema = schemas[each.name]
        shown = plain.get("function", plain).get("parameters", obj() | {"required": []})
        shown = shown if route == "sdk" else each.args_schema
        for args in calls[each.name]:
            valid += 1
            try:
                call = request(each.name, written(args, shown, shown, is_strict))
            except CannotSay:
                continue
            said += 1
            built.session.calls.clear()
            reply = (
                built.toolkit.handle_tool_call(call, provider=provider)
                if route == "sdk"
                else each.invoke(call)
            )
            assert reply.status == "success", json.dumps([reply.content, call["args"], schema])
            received = built.session.calls[0][1]
            assert same_json(received, args), json.dumps([schema, args, call["args"], received])
    assert said > valid / 2


def test_random_calls_survive_anthropics_names(random_tools):
    def renamed(value, names):
        if isinstance(value, dict):
            return {names.get(key, key): item for key, item in value.items()}
        return value

    calls, _, built = random_tools
    changed = 0
    for each in built.toolkit.get_tools("anthropic"):
        assert not any("$top" in node.get("properties", ()) for node, _ in nodes(each.args_schema))
        names = {"$top": "top"} if "top" in each.args_schema["properties"] else {}
        for args in calls[each.name]:
            built.session.calls.clear()
            each.invoke(renamed(args, names))
            assert [exact(got) for _, got in built.session.calls] == [exact(args)]
            changed += renamed(args, names) != args
    assert changed > 10


def test_a_strict_call_that_the_last_release_ran_with_its_nulls_is_not_run_again(one):
    built = one(obj(a=STRING, b=NULLABLE))
    toolkit, call = built.package.Toolkit(built.session, executor=Executor()), request(
        "act", {"a": "x", "b": None}
    )
    toolkit.handle_tool_call(call, on_thread())
    toolkit.handle_tool_call(call, on_thread(), provider="openai-strict")
    assert built.session.calls == [("act", {"a": "x", "b": None})]


def test_a_bare_null_is_never_sent_to_satisfy_a_union(one):
    built = one(obj(a=NULLABLE, b=NULLABLE) | {"anyOf": [{"required": [key]} for key in "ab"]})
    assert "did not run" in arrives(built, "openai-strict", {"a": None, "b": None})
