"""Result types fit what real servers send, and stay within their size."""

import copy
import json
import random

import pytest
from toolmint._catalog.openapi.replies import MAX_RESULT_FIELDS
from toolmint.codegen import GenerationError, generate_package
from toolmint.runtime import Model, ToolResultInvalid
from toolmint.runtime._internal import validators_of

from openapi_parts import as_json, component, get, post, posting
from random_schemas import SEED
from support import INTEGER, ROOT, STRING, obj, run_module


@pytest.fixture
def typed(build):
    def typed(responses, **schemas):
        built = build(get(responses=responses) | {"components": {"schemas": schemas}})
        tool = built.tools["act"]

        def call(reply):
            built.session.result = reply
            return tool.call(tool.args_model())

        call.definition = tool.spec.definition
        return call

    return typed


def ok(schema, *media_type):
    return {"200": as_json(schema, *media_type)}


def test_a_reply_may_break_every_rule_but_its_shape(typed):
    book = obj(
        ["id", "kind", "shelf"],
        id=INTEGER | {"minimum": 1},
        kind={"enum": ["book"]},
        state={"type": "string", "oneOf": [{"const": "in"}, {"const": "out"}]},
        tags={"type": "array", "items": STRING | {"pattern": "^a"}, "minItems": 2},
        shelf=component("Shelf"),
    )
    call = typed(ok(book | {"additionalProperties": False}), Shelf=obj(["row"], row=INTEGER))
    assert call({"id": None, "tags": None, "shelf": None}).shelf is None
    reply = {"id": 0, "kind": "map", "state": "lost", "tags": ["z"], "shelf": {}, "new": 1}
    assert (call(reply).shelf.row, call(reply).to_wire()) == (None, reply)
    with pytest.raises(ToolResultInvalid):
        call({"id": "one"})


def test_a_union_gives_the_member_that_fits_best(typed):
    def tagged(tag):
        return obj(["type"], type={"const": tag}, id=INTEGER)

    schemas = {"Cat": tagged("cat"), "Dog": tagged("dog")}
    call = typed(ok({"oneOf": [component("Cat"), component("Dog")]}), **schemas)
    assert [type(call({"type": t})).__name__ for t in ("dog", "cat")] == ["Dog", "Cat"]
    schemas = {"Live": obj(id=INTEGER, name=STRING), "Gone": obj(id=INTEGER, deleted=INTEGER)}
    call = typed(ok({"oneOf": [component("Live"), component("Gone")]}), **schemas)
    replies = [{"id": 1, "deleted": 1}, {"id": 1, "name": "oak"}]
    assert [type(call(reply)).__name__ for reply in replies] == ["Gone", "Live"]


def test_all_of_and_recursion(typed):
    node = {"allOf": [component("Base"), obj(children={"items": component("Node")})]}
    call = typed(ok(component("Node")), Node=node, Base=obj(id=INTEGER))
    assert call({"children": [{"children": [{"id": 3}]}]}).children[0].children[0].id == 3


@pytest.mark.parametrize(
    ("responses", "takes_none"),
    [
        (ok(obj(a=STRING)), False),
        (ok(obj(a=STRING)) | {"204": {}}, True),
        (ok({"type": "array", "items": STRING}), True),
        (ok(STRING, "text/plain"), True),
        (ok(obj(a=STRING)) | {"404": {}, "default": as_json(STRING)}, False),
    ],
)
def test_when_the_result_may_be_none(typed, responses, takes_none):
    assert (
        validators_of(typed(responses).definition.output_schema).whole.is_valid(None) == takes_none
    )


@pytest.mark.parametrize(
    "responses",
    [
        {},
        {"204": {}},
        ok({}),
        ok({"type": "string", "format": "binary"}),
        ok(obj(a=STRING), "application/xml"),
        ok(obj(a=STRING)) | {"202": {"content": {"image/png": {}}}},
    ],
)
def test_what_is_not_described_is_not_typed(typed, responses):
    assert typed(responses).definition.output_schema is None


def test_past_the_size_the_deepest_objects_are_dicts(typed):
    def wide(count, **more):
        return obj(**{f"f{n}": INTEGER for n in range(count)}, **more)

    first = obj(deep=wide(10))
    call = typed(ok(obj(first=first, second=wide(MAX_RESULT_FIELDS - 3))))
    result = call({"first": {"deep": {"f1": 1}}, "second": {"f1": 1}})
    assert isinstance(result.second, Model)
    assert result.first.deep == {"f1": 1}
    assert typed(ok(wide(MAX_RESULT_FIELDS + 1)))({"f1": 1}) == {"f1": 1}
    assert (
        f"at most {MAX_RESULT_FIELDS} typed fields"
        in (ROOT / "docs/reference/openapi.md").read_text()
    )


def test_a_damaged_description_gives_code_or_a_message(project):
    from toolmint._documents.yaml_parser import parse_yaml

    (whole,) = parse_yaml((ROOT / "schemas/library.yaml").read_text())
    values = [None, True, 1, "", "text", [], [1], [{}], {}, {"a": 1}, {"$ref": "#"}, {"$ref": 1}]
    keys = "$ref allOf oneOf items enum required type content style schema nullable const".split()
    rng, outcomes = random.Random(SEED), set()

    def holders(value):
        if isinstance(value, dict | list) and value:
            yield value
            for item in value.values() if isinstance(value, dict) else value:
                yield from holders(item)

    for _ in range(150):
        source = copy.deepcopy(whole)
        for holder in rng.sample(list(holders(source))[1:], 3):
            places = [*holder, rng.choice(keys)] if isinstance(holder, dict) else range(len(holder))
            holder[rng.choice(places)] = copy.deepcopy(rng.choice(values))
        try:
            for code in generate_package(source).files.values():
                compile(code, "generated", "exec")
            outcomes.add("code")
        except GenerationError as error:
            assert all(each.remedy for each in error.problems), json.dumps(source)
            outcomes.add("message")
    assert outcomes == {"code", "message"}


def test_the_example_runs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "generated"))
    lines = run_module("library_loans", cwd=ROOT / "examples").stdout.splitlines()
    assert lines[:3] == ["1 Tide Tables", "2 Knots for Small Boats", "Loan 1 runs for 14 days."]
    assert "Book 2 is already lent." in "".join(lines[3:])


def test_a_request_keeps_its_class_names_whatever_the_reply(build):
    whole = obj(shelf=component("Shelf"), result=obj(n=INTEGER))
    source = post(responses=ok(whole), **posting(whole))
    built = build(source | {"components": {"schemas": {"Shelf": obj(["row"], row=INTEGER)}}})
    module, built.session.result = built.module(), {"shelf": {}, "result": {"n": 2}}
    body = module.Body(shelf=module.Shelf(row=1), result=module.Result(n=1))
    result = built.tool.call(module.ActArgs(body=body))
    assert (type(result), result.shelf.row, result.result.n) == (module.ActResult, None, 2)
