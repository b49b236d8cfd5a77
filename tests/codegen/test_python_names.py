"""`toolmint diff` counts a change to a generated name as breaking."""

import ast
import json
import os
import random

import pytest
from toolmint._diff.changes import compare
from toolmint._diff.contracts import contracts_in
from toolmint._problems import Report
from toolmint.codegen import GenerationError, generate_package
from toolmint.codegen._comparing import type_names

from random_schemas import Schemas
from schema_mutations import mutated
from support import INTEGER, STRING, obj, ref, tool

PAIRS = int(os.environ.get("TOOLMINT_PAIRS", 150))
CITY, COLOUR = obj(city=STRING), {"enum": ["red", "blue"]}


def named(name, definition, use=lambda reference: reference):
    return obj(to=use(ref(name))) | {"$defs": {name: definition}}


def tagged(kind, **more):
    return obj(["kind"], kind={"const": kind}) | more


def union(*members):
    return obj(v={"oneOf": list(members)})


@pytest.fixture
def breaking(write, cli):
    def breaking(old, new):
        write("old.json", old)
        write("new.json", new)
        result = cli("diff", "old.json", "new.json", "--format", "json")
        found = [f for f in json.loads(result.stdout)["findings"] if f["severity"] == "error"]
        assert result.exit_code == bool(found)
        return [f["message"] if f["code"] == "python-name-changed" else f["code"] for f in found]

    return breaking


@pytest.mark.parametrize("key", ["inputSchema", "outputSchema"])
@pytest.mark.parametrize(
    "use",
    [
        lambda inner: inner,
        lambda inner: {"type": "array", "items": inner},
        lambda inner: {"type": "object", "additionalProperties": inner},
        lambda inner: {"type": "array", "prefixItems": [inner], "items": False, "minItems": 1},
        lambda inner: {"anyOf": [inner, INTEGER]},
        lambda inner: obj(first=inner, second=inner),
    ],
)
@pytest.mark.parametrize(("definition", "kind"), [(CITY, "class"), (COLOUR, "alias")])
def test_a_renamed_definition(breaking, key, use, definition, kind):
    old, new = (tool(**{key: named(name, definition, use)}) for name in ("Address", "Place"))
    assert breaking(old, new) == [f"the {kind} Address is now Place"]


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        (
            obj(userId=STRING),
            obj(userId=STRING, user_id=STRING),
            [
                "the field ActArgs.user_id is now user_id_, "
                'and user_id now stands for the key "user_id"'
            ],
        ),
        (obj(to=CITY), obj(to=CITY | {"title": "Place"}), ["the class To is now Place"]),
        (named("Colour", COLOUR), obj(to=COLOUR), ["the alias Colour is gone"]),
        (obj(to=COLOUR), named("Colour", COLOUR), []),
        (obj(to=CITY), named("To", CITY), []),
        (obj(to=CITY), obj(to=obj(city=STRING, zip=STRING), via=CITY), []),
        (obj(["n"]), obj(), ["the field ActArgs.n is gone"]),
        (union(tagged("a"), tagged("b")), union(tagged("c"), tagged("b"), tagged("a")), []),
        (
            union(tagged("a", title="One"), tagged("b", title="Two")),
            union(tagged("a", title="Two"), tagged("b", title="One")),
            ["the class One is now Two", "the class Two is now One"],
        ),
        (
            named("Node", obj(next=ref("Node"))),
            named("Link", obj(next=ref("Link"))),
            ["the class Node is now Link"],
        ),
        # What is already reported is not reported again.
        (obj(to=obj(inner=CITY), n=INTEGER), obj(n=INTEGER), ["field-removed"]),
        (obj(userId=STRING), obj(user_id=STRING), ["field-removed"]),
        (obj(to=CITY), obj(to=STRING), ["input-narrowed"]),
        (
            union(*map(tagged, "abc")),
            union(*map(tagged, "ab")),
            ["input-narrowed"],
        ),
    ],
)
def test_names_in_the_arguments(breaking, old, new, found):
    assert breaking(tool("act", old), tool("act", new)) == found


def test_a_narrower_result_may_lose_a_class(breaking):
    old, new = (tool(outputSchema=union(*map(tagged, kinds))) for kinds in ("abc", "ab"))
    assert breaking(old, new) == ["the class CV is gone"]
    assert breaking(old, tool()) == ["result-removed"]


def test_a_new_tool_takes_an_old_ones_names(breaking):
    old = tool("files.read", obj(to=CITY))
    for_model, for_python = breaking([old], [old, tool("files_read")])
    assert for_model == "tool-renamed"
    assert "handler files_read are now files_read_" in for_python


def test_it_can_be_accepted(breaking, write):
    entry = "act:python-name-changed:/inputSchema/properties/to"
    write("pyproject.toml", f'[tool.toolmint]\naccepted-changes = ["{entry}"]')
    assert breaking(*(tool("act", named(name, CITY)) for name in ("Address", "Place"))) == []


def test_it_does_not_count_for_a_running_program(project):
    old, new = (
        contracts_in([tool("act", named(name, CITY))], None, project, Report())
        for name in ("Address", "Place")
    )
    assert compare(old, new, "server", ()) == []


def test_only_tools_whose_schemas_differ_are_typed(breaking, monkeypatch):
    typed = []
    monkeypatch.setattr(type_names, "changed_names", lambda old, *_: typed.append(old) or [])
    old = [tool("same"), tool("reworded"), tool("wider")]
    breaking(old, [tool("same"), tool("reworded", description="Do."), tool("wider", CITY)])
    assert [each.tool.source_name for each in typed] == ["wider"]


def generated_names(entry):
    tree = ast.parse(generate_package(entry).files["act.py"])
    names = set()
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            fields = (each.target.id for each in node.body if isinstance(each, ast.AnnAssign))
            names |= {node.name, *(f"{node.name}.{field}" for field in fields)}
        elif isinstance(node, ast.AnnAssign):
            names.add(node.target.id)
    return names


def test_no_name_leaves_the_generated_code_in_silence(breaking):
    schemas, lost = Schemas(random.Random(1), 2020), 0
    for index in range(PAIRS):
        schema, key = schemas.root(), ["inputSchema", "outputSchema"][index % 2]
        old, new = tool(**{key: schema}), tool(**{key: mutated(schema, schemas)})
        try:
            gone = generated_names(old) - generated_names(new)
        except GenerationError:
            continue
        lost += bool(gone)
        found = breaking(old, new)
        assert found or not gone, (old, new, gone)
    assert lost
