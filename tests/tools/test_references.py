import json

import pytest
from toolmint.codegen import GenerationError, generate_package

from random_schemas import DOUBLINGS
from support import DRAFTS, INTEGER, STRING, obj, ref, shown, tool


@pytest.mark.parametrize(
    ("reference", "rest"),
    [
        ("#/definitions/a~1b%20c", {"definitions": {"a/b c": INTEGER}}),
        ("#/$defs/数", {"$defs": {"数": INTEGER}}),
        ("#/components/schemas/N", {"components": {"schemas": {"N": {"type": "int"}}}}),
        ("#n", {"$defs": {"a": INTEGER | {"$anchor": "n"}}}),
        ("#n", {"$schema": DRAFTS[7], "definitions": {"a": INTEGER | {"$id": "#n"}}}),
        ("#n", {"$schema": DRAFTS[4], "definitions": {"a": INTEGER | {"id": "#n"}}}),
        (
            "n.json",
            {"$id": "https://schemas.invalid/r", "$defs": {"a": INTEGER | {"$id": "n.json"}}},
        ),
        (
            "#/definitions/t/items/1",
            {"$schema": DRAFTS[7], "definitions": {"t": {"items": [{}, INTEGER]}}},
        ),
    ],
)
def test_local_references(one, reference, rest):
    built = one(obj(v={"$ref": reference}) | rest)
    assert built.runs({"v": 1})
    assert not built.runs({"v": "1"})
    assert shown(built.tool)["properties"]["v"] == INTEGER


def test_definitions_are_scoped_per_tool(build):
    kinds = {"text": STRING, "count": INTEGER}
    built = build(
        [tool(name, obj(v=ref("x")) | {"$defs": {"x": kind}}) for name, kind in kinds.items()]
    )
    assert [built.runs({"v": 1}, name) for name in kinds] == [False, True]


@pytest.mark.parametrize(
    ("draft", "anchor", "reference"),
    [
        (2020, {"$dynamicAnchor": "node"}, {"$dynamicRef": "#node"}),
        (2019, {"$recursiveAnchor": True}, {"$recursiveRef": "#"}),
    ],
)
def test_dynamic_references_follow_the_way_in(one, draft, anchor, reference):
    tree = {"$id": "tree", **anchor, **obj(child=reference)}
    named = {"$id": "named", **anchor, "$ref": "tree", "required": ["name"]}
    schema = obj(loose={"$ref": "tree"}, strict={"$ref": "named"})
    built = one(schema | {"$schema": DRAFTS[draft], "$defs": {"tree": tree, "named": named}})
    assert built.runs({"loose": {"child": {}}})
    assert built.runs({"strict": {"name": 1, "child": {"name": 2}}})
    assert not built.runs({"strict": {"name": 1, "child": {}}})


def test_references_to_other_files(build, write):
    write("schemas/common.yaml", "$defs:\n  Price: {$ref: 'parts/money%20amount.json'}\n")
    write(
        "schemas/parts/money amount.json",
        obj(["cents"], cents=ref("n")) | {"$defs": {"n": INTEGER}},
    )
    write("schemas/pay.json", tool("pay", obj(price={"$ref": "common.yaml#/$defs/Price"})))
    built = build("schemas")
    assert built.codes == ["skipped", "skipped"]
    assert built.runs({"price": {"cents": 1}})
    assert not built.runs({"price": {"cents": "1"}})
    assert "class MoneyAmount(Model)" in built.code


def test_lending_a_definition_neither_makes_a_tool_nor_removes_one(build, write):
    components = {"schemas": {"Pet": obj(age={"$ref": "#/components/schemas/N"}), "N": INTEGER}}
    write(
        "s/api.json", {"openapi": "3.1.0", "info": {"description": "A."}, "components": components}
    )
    write("s/lender.json", obj(v=ref("x")) | {"$defs": {"x": STRING}})
    write(
        "s/user.json",
        obj(a={"$ref": "api.json#/components/schemas/Pet"}, b={"$ref": "lender.json#/$defs/x"}),
    )
    built = build("s")
    assert built.tools.keys() == {"lender", "user"}
    assert not built.runs({"a": {"age": "1"}}, "user")


@pytest.mark.parametrize("way", ["../secret.json", "link.json", "absolute", "uri"])
def test_references_stay_inside_the_project(write, project, way):
    secret = write("../secret.json", STRING).resolve()
    (project / "link.json").symlink_to(secret)
    reference = {"absolute": str(secret), "uri": secret.as_uri()}.get(way, way)
    with pytest.raises(GenerationError, match="outside the project folder"):
        generate_package(write("t.json", tool("act", obj(v={"$ref": reference}))))


def test_a_problem_in_another_file_names_that_file(write):
    write("part.json", obj(a={"type": "thing"}))
    with pytest.raises(GenerationError, match=r"part\.json: tool act: /properties/a/type"):
        generate_package(write("t.json", tool("act", obj(v={"$ref": "part.json"}))))


@pytest.mark.parametrize("kind", DOUBLINGS)
def test_references_that_double_at_each_of_40_levels(one, mypy, kind):
    levels = {f"level_{n}": DOUBLINGS[kind](ref(f"level_{n + 1}")) for n in range(40)}
    built = one(obj(v=ref("level_0")) | {"$defs": levels | {"level_40": obj(end=STRING)}})
    assert len(built.code) < 200_000
    assert len(json.dumps(shown(built.tool))) <= 64_000
    good, bad = {"end": "x"}, {"end": 1}
    for _ in range(40 if kind in ("properties", "containers", "unions") else 0):
        good, bad = {"left": good}, {"left": bad}
    assert not built.runs({"v": bad})
    if kind != "tuples":
        assert built.runs({"v": good})
        assert built.tool.args_model.from_wire({"v": good}).to_wire() == {"v": good}
    assert mypy(built.name, cwd=built.folder.parent).returncode == 0


def test_a_large_ring_of_definitions(one):
    ring = {
        f"part_{n}": obj(next=ref(f"part_{(n + 1) % 300}"), first=ref("part_0")) for n in range(300)
    }
    built = one(obj(v=ref("part_0")) | {"$defs": ring})
    args = {}
    for _ in range(90):
        args = {"next": args}
    assert built.runs({"v": args})
    assert built.tool.args_model.from_wire({"v": args}).to_wire() == {"v": args}
    assert "Nested too deeply to show" in json.dumps(shown(built.tool))
