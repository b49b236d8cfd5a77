"""A tool runs exactly when its schema accepts the call, and gets exactly what was sent."""

import asyncio
import datetime
import decimal

import pytest
from langchain.agents import create_agent
from pydantic import ValidationError

from support import DRAFTS, INTEGER, STRING, exact, obj, ref, request, scripted, shown, tool

REMOTE = {"$ref": "https://schemas.invalid/x.json"}
NOTE = "(schema construct not translated: "


def test_awkward_argument_names_pass_through_an_agent_untouched(one):
    names = ["config", "self", "run_manager", "runtime", "from", "_id", "callbacks", "kwargs", ""]
    built = one(obj(**dict.fromkeys(names, STRING), type=STRING))
    args = {name: f"my {name}" for name in names} | {"type": "tool_call", "undeclared": [1.0, None]}
    for run in (
        lambda a: a.invoke({"messages": []}),
        lambda a: asyncio.run(a.ainvoke({"messages": []})),
    ):
        run(create_agent(scripted([request("act", args)]), [built.tool]))
    built.tool.invoke(args)
    built.tool.call(built.tool.args_model.from_wire(args))
    assert [exact(got) for _, got in built.session.calls] == [exact(args)] * 4


def test_a_session_cannot_change_the_callers_arguments(one):
    built, args = one(obj()), {"list": [1]}
    built.reply(args)
    built.session.calls[0][1]["list"].append(2)
    assert args == {"list": [1]}


def deep(levels):
    value = {}
    for _ in range(levels):
        value = {"v": value}
    return value


def circular():
    value = {}
    value["v"] = value
    return value


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"v": float("nan")}, "v: nan is not a JSON number"),
        ({"v": [{1, 2}]}, "v[0]: a Python set"),
        ({"v": (1,)}, "tuple"),
        ({"v": decimal.Decimal(1)}, "Decimal"),
        ({"v": datetime.date.min}, "date"),
        ({"v": "\ud800"}, "surrogate"),
        ({1: 1}, "keys must be strings"),
        ({"v": 10**5000}, "too many digits"),
        (deep(100_000), "more than 100 levels"),
        (circular(), "more than 100 levels"),
        ("text", "expected object"),
        (None, "expected object"),
        ([], "expected object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_json_object_is_refused_like_any_invalid_call(one, args, cause):
    built = one({})
    for reply in (built.reply(args), asyncio.run(built.tool.ainvoke(request("act", args)))):
        assert reply.status == "error"
        assert cause in reply.content
    assert built.session.calls == []
    with pytest.raises(ValidationError):
        built.tool.args_model.from_wire(args)


@pytest.mark.parametrize(
    ("schema", "refused"),
    [
        (STRING, 1),
        ({"type": "string", "enum": ["a"]}, "b"),
        (ref("text"), 1),
        ({"allOf": [ref("text")]}, 1),
        ({"const": "a"}, "b"),
    ],
)
def test_openapi_nullable(one, schema, refused):
    built = one(
        obj(v=schema | {"nullable": True}, w=schema | {"nullable": False})
        | {"$defs": {"text": STRING}}
    )
    assert built.runs({"v": None}) and built.runs({"v": "a"})
    assert not built.runs({"v": refused}) and not built.runs({"w": None})


def test_annotations_are_advisory_and_reach_the_model(one):
    notes = {"format": "email", "contentMediaType": "application/json", "examples": ["a"], "x-a": 1}
    built = one(obj(v=STRING | notes) | {"$schema": DRAFTS[7]})
    assert built.runs({"v": "neither an address nor JSON"})
    assert shown(built.tool)["properties"]["v"] == STRING | notes


def test_a_package_can_enforce_formats(one):
    fields = obj(day={"format": "date"}, key={"format": "uuid"}, own={"format": "own"})
    built = one(fields | {"$schema": DRAFTS[7]}, enforce_formats=True)
    assert built.runs({"day": "2024-02-29", "own": "x"})
    assert not built.runs({"key": "x"})
    assert (
        'day: expected a string in the format "date"' in built.reply({"day": "2023-02-29"}).content
    )


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^\<[^\<\>]+\>$", "<b>", "<<>"),
        (r"^\<\w+\>$", "<b>", "b"),
        (r"^a{1, 3}$", "a{1, 3}", "a"),
        (r"^[^]$", "\n", "ab"),
        (r"^a\Z", "a", "a\n"),
        (r"^{[a-z]{2}}$", "{ab}", "ab"),
        (r"^\d$", "1", "\N{ARABIC-INDIC DIGIT ONE}"),
        (r"^(?!x)[a-z]*$", "a" * 1_200_000, "xa"),
        (r"^(a+)+(?=b)", "ab", "a" * 40),
    ],
    ids=lambda value: value[:14],
)
def test_patterns_mean_what_they_do_in_javascript(one, pattern, good, bad):
    built = one(obj(v={"pattern": pattern}))
    assert built.codes == []
    assert built.runs({"v": good})
    assert not built.runs({"v": bad})


@pytest.mark.parametrize(
    ("schema", "accepted", "refused"),
    [
        (STRING | REMOTE, "a", 1),
        ({"pattern": "(", "maxLength": 1}, "a", "ab"),
        ({"type": "array", "items": REMOTE}, [1], 1),
        (STRING | {"not": REMOTE}, "a", 1),
        (STRING | {"not": ref("vague")}, "a", 1),
        ({"type": "object", "not": obj(["a"], a=REMOTE)}, {"a": 1}, 1),
        ({"oneOf": [STRING | REMOTE, STRING]}, "a", 1),
        ({"oneOf": [STRING | REMOTE, INTEGER, {"type": "number"}]}, 1.5, 1),
        ({"if": REMOTE, "then": STRING, "else": INTEGER}, 1, None),
        ({"contains": STRING | REMOTE, "maxContains": 1}, ["a", "b"], [1]),
        ({"patternProperties": {"(": INTEGER}, "additionalProperties": False}, {"a": 1}, {"a": ""}),
        ({"type": "object", "allOf": [REMOTE], "unevaluatedProperties": False}, {"a": 1}, 1),
        (STRING | {"anyOf": [{"$ref": "#/properties/v"}, {"maxLength": 1}]}, "a", 1),
    ],
)
def test_what_cannot_be_enforced_is_marked_and_the_rest_applies(one, schema, accepted, refused):
    field = schema | {"description": "Mine."}
    built = one(obj(["v"], v=field) | {"$defs": {"vague": {"pattern": "("}}})
    assert built.codes == ["not-enforced"]
    assert shown(built.tool)["properties"]["v"]["description"].startswith(f"Mine. {NOTE}")
    assert built.runs({"v": accepted})
    assert not built.runs({"v": refused})
    assert not built.runs({})


def test_a_mark_on_the_root_goes_into_the_tools_description(one):
    assert NOTE in one(obj(v=STRING) | REMOTE).tool.description


def test_the_session_gets_the_source_name(build):
    built = build(tool("files/read"), prefix="my_", renames={"files/read": "load"})
    built.toolkit.load.invoke({})
    assert (built.tool.name, built.session.calls) == ("my_load", [("files/read", {})])
