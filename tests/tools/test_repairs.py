"""Mistakes that have one meaning are repaired, with a warning."""

import pytest

from support import DRAFTS, INTEGER, STRING, obj, tool


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "dict"}, {}, []),
        ({"type": "HashMap"}, {}, []),
        ({"type": "float"}, 1.5, "1.5"),
        ({"type": ["STRING", None]}, None, 1),
        ({"type": "ARRAY", "minItems": "1"}, [1], []),
        ({"type": "any", "not": {"const": 1}}, [], 1),
        ({"minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"maximum": 0, "exclusiveMaximum": False}, 0, 1),
        ({"items": [STRING], "additionalItems": INTEGER}, ["a", 1], ["a", "b"]),
        ({"type": "object", "properties": None, "required": None}, {}, 1),
        (obj(a=STRING | {"required": True}, b={"required": False}), {"a": ""}, {"b": 1}),
        (obj(["a", "a"], a=STRING), {"a": ""}, {}),
    ],
)
def test_repair(one, schema, good, bad):
    built = one(obj(v=schema))
    assert built.codes and set(built.codes) <= {"repaired-type", "repaired-keyword"}
    assert built.runs({"v": good})
    assert not built.runs({"v": bad})


def test_a_declared_draft_needs_no_repair(one):
    built = one(obj(v={"minimum": 0, "exclusiveMinimum": True}) | {"$schema": DRAFTS[4]})
    assert built.codes == []
    assert not built.runs({"v": 0})


@pytest.mark.parametrize(
    ("entry", "code"),
    [
        (tool("act", obj(v={"const": 1}) | {"$schema": DRAFTS[4]}), "ignored-keyword"),
        (tool("act", obj(v={"examples": "one"})), "ignored-keyword"),
        (tool("act", obj(v={}) | {"$schema": "https://schemas.invalid/own"}), "ignored-keyword"),
        (tool("act", obj(v={}) | {"stray": STRING}), "misplaced-argument"),
        (tool("act", obj(v={}), required=["w"]), "misplaced-argument"),
        (tool("act", obj(v={}, w={"type": "array", "enum": ["a"]})), "unsatisfiable"),
    ],
)
def test_rules_that_do_not_apply_get_a_warning(build, entry, code):
    built = build(entry)
    assert built.codes == [code]
    assert built.runs({"v": 2})


def test_warnings_are_grouped_and_strict_makes_them_fail(cli, write, project):
    write("t.json", [tool(f"t{n:02}", {"type": "dict"}) for n in range(30)])
    strict = cli("generate", "t.json", "--out", "out", "--strict")
    assert strict.exit_code == 1
    assert not (project / "out").exists()
    result = cli("generate", "t.json", "--out", "out")
    assert result.exit_code == 0
    assert result.stderr.splitlines() == [
        "warning[repaired-type] t.json: 30 places",
        '  tool t00: /inputSchema/type: type "dict" was read as object (and 29 more)',
        "  Use JSON Schema's type names.",
    ]
    assert cli("generate", "t.json", "--out", "out", "-v").stderr.count("warning[") == 30
