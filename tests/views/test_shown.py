"""The schema that LangChain sends to a model."""

import json

import pytest

from support import DRAFTS, INTEGER, STRING, obj, ref, shown


def test_it_is_the_source_where_langchain_can_carry_it(one):
    schema = obj(["a"], a=ref("A"), b={"anyOf": [STRING, INTEGER], "default": 1}, title=STRING)
    schema |= {"$schema": DRAFTS[7], "$defs": {"A": obj(n=INTEGER)}, "additionalProperties": False}
    built = one(schema)
    assert built.tool.args_schema == schema
    assert "SHOWN_SCHEMA" not in built.code


def test_an_empty_schema_is_still_an_object(one):
    assert shown(one({}).tool) == {"type": "object", "properties": {}}


def test_a_union_of_actions_is_one_object_with_the_rule_in_words(one):
    create = obj(["action", "title"], action={"const": "create"}, title=STRING, note=STRING)
    close = obj(["action", "id"], action={"const": "close"}, id=INTEGER)
    built = one(
        {"oneOf": [create | {"description": "Open one."}, ref("close")], "$defs": {"close": close}}
    )
    action = {"type": "string", "enum": ["create", "close"]}
    assert shown(built.tool) == obj(
        ["action"], action=action, title=STRING, note=STRING, id=INTEGER
    )
    assert built.tool.description.splitlines()[2:] == [
        "Exactly one of these must hold:",
        '- "action" is "create"; "title" is given; "note" may be given (Open one.)',
        '- "action" is "close"; "id" is given',
    ]
    assert built.runs({"action": "close", "id": 1})
    assert not built.runs({"action": "close", "title": "x"})


def test_a_root_that_merges_and_refers(one):
    base = obj(["a"], a=STRING | {"description": "A."})
    more = obj(a={"maxLength": 2}, b=INTEGER) | {
        "if": {"required": ["b"]},
        "then": obj(["c"], c=STRING),
    }
    built = one({"allOf": [ref("base"), more], "not": {"required": ["d"]}, "$defs": {"base": base}})
    a = {"type": "string", "description": "A.", "maxLength": 2}
    assert shown(built.tool) == obj(["a"], a=a, b=INTEGER, c=STRING)
    assert 'This must not hold: "d" is given.' in built.tool.description
    assert 'When "b" is given: "c" is given.' in built.tool.description


def test_where_recursion_is_cut_the_description_says_what_belongs_there(one):
    node = obj(children={"type": "array", "items": ref("node")})
    built = one(obj(tree=ref("node"), again={"$ref": "#"}) | {"$defs": {"node": node}})
    properties = shown(built.tool)["properties"]
    cut = properties["tree"]["properties"]["children"]["items"]
    assert cut == {"type": "object", "description": "Has the same shape as `tree`."}
    assert properties["again"]["description"] == "Has the same shape as the tool's arguments."


@pytest.mark.parametrize("uses", [100, 3000])
def test_a_definition_too_large_to_repeat_is_spelled_out_once(one, uses):
    large = obj(**{f"key_{n}": STRING for n in range(100)}) | {"description": "Large. " * 50}
    schema = obj(**{f"p{n}": ref("large") for n in range(uses)}) | {"$defs": {"large": large}}
    sent = shown(one(schema).tool)
    assert len(json.dumps(sent)) <= max(64_000, 4 * len(json.dumps(schema)))
    assert sent["properties"]["p0"] == large
    assert sent["properties"][f"p{uses - 1}"]["description"].endswith("same shape as `p0`.")


@pytest.mark.parametrize(
    ("schema", "kept"),
    [
        (obj(**{"$ref": INTEGER}), 'The key \\"$ref\\" takes {\\"type\\": \\"integer\\"}'),
        (obj(**{"$defs": obj(a=ref("text"))}), '"a": {"type": "string"}'),
        ({"default": {"title": "Mine"}}, "Mine"),
        ({"enum": [{"$ref": "#/nowhere"}]}, "#/nowhere"),
        ({"dependentRequired": {"title": ["subtitle"]}}, "subtitle"),
        (obj(title=True), '"title": {}'),
        (ref("pair") | obj(c=INTEGER), '"b": {"type": "string"}'),
    ],
)
def test_what_langchain_would_damage_still_reaches_the_model(one, schema, kept):
    built = one(obj(v=schema) | {"$defs": {"text": STRING, "pair": obj(a=STRING, b=STRING)}})
    assert kept in json.dumps(shown(built.tool))
