"""Where releases of jsonschema-rs differ, toolmint does not. See .ci/versions."""

import json
import subprocess
import sys

import pytest
from toolmint.runtime import Schema

from support import DRAFTS, INTEGER, STRING, obj, ref

LONG = list("abcdefghijklmnopqrstuvwxyz")


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"pattern": "^.$"}, "é", "\r"),
        ({"pattern": r"^\s$"}, "\u3000", "\x85"),
        ({"pattern": r"^(?!_)\w+$"}, "a", "é"),
        ({"pattern": r"^(?!0)[\d]+$"}, "3", "٣"),
        ({"pattern": "^[a[&&~~]$"}, "&", "b"),
        ({"pattern": "^[+--]$"}, ",", "."),
        ({"pattern": r"^[\b]\0\cA$"}, "\b\0\1", "b0A"),
        ({"pattern": r"^(?<n>.)\k<n>$"}, "aa", "ab"),
        ({"pattern": "^.{1,100000}$"}, "a", ""),
        ({"pattern": "(?i)^a$"}, "A", "b"),
        ({"patternProperties": {r"^(?!_)\w$": False}}, {"é": 1}, {"e": 1}),
        ({"maximum": 0.5}, -(10**400), 10**400),
        ({"minimum": -(2**63)}, -(2**63), -(2**63) - 1),
        ({"multipleOf": 3}, -(2**63) - 1, 2**64),
        ({"multipleOf": 0.01}, 19.99, 19.991),
        ({"enum": [2**64, 1]}, 2.0**64, True),
        ({"const": [10**23]}, [10**23], [1e23]),
        ({"uniqueItems": True}, [0, False, *LONG], [0, -0.0, *LONG]),
    ],
    ids=lambda value: json.dumps(value)[:30],
)
@pytest.mark.parametrize("draft", [7, 2020])
def test_patterns_and_numbers(one, draft, rule, good, bad):
    built = one(obj(v=rule) | {"$schema": DRAFTS[draft]})
    assert (built.codes, built.runs({"v": good}), built.runs({"v": bad})) == ([], True, False)


def test_a_large_float_is_no_integer_in_draft_4(one):
    built = one(obj(v=INTEGER) | {"$schema": DRAFTS[4]})
    assert (built.runs({"v": 10**22}), built.runs({"v": 1e22})) == (True, False)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("duration", "PT1H0M1S", "PT1H1S"),
        ("email", "e@example.com", "é@example.com"),
        ("hostname", "xn--bcher-kva.example", "xn--a"),
        ("uri-template", "a'b", "{a'b}"),
    ],
)
def test_formats(one, name, good, bad):
    built = one(obj(v={"format": name}), enforce_formats=True)
    assert (built.runs({"v": good}), built.runs({"v": bad})) == (True, False)


@pytest.mark.parametrize(
    "level",
    [
        lambda next_: {"oneOf": [next_, {"allOf": [next_, False]}]},
        lambda next_: {"if": next_, "then": next_, "else": next_},
        lambda next_: {"allOf": [next_], "unevaluatedProperties": False},
    ],
    ids=["oneOf", "if", "unevaluated"],
)
def test_one_scalar_or_object_is_judged_once_however_it_is_reached(one, level):
    levels = {f"level_{n}": level(ref(f"level_{n + 1}")) for n in range(40)}
    last = {"properties": {"end": STRING}, "minimum": 0}
    built = one(obj(v=ref("level_0")) | {"$defs": levels | {"level_40": last}})
    values = [1, -1, {"end": "x"}, {"end": 1}]
    assert [built.runs({"v": value}) for value in values] == [True, False, True, False]


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_a_hand_written_schema_cannot_fetch_a_reference(write, keyword):
    schema = Schema({keyword: write("text.json", STRING).as_uri()})
    with pytest.raises(ValueError, match="retrieving it failed"):
        schema.check("a")


def test_a_word_boundary_needs_no_backtracking(one):
    built = one(obj(v={"not": {"pattern": r".*\bDROP\b"}}))
    assert [built.runs({"v": "a" * 6000 + end}) for end in ("", "\nDROP x")] == [True, False]


def test_a_hand_written_schema_is_read_by_its_own_draft():
    parts = {"$schema": DRAFTS[7], "$defs": {"text": STRING}}
    assert Schema(parts | obj(v=ref("text") | {"maxLength": 1})).check({"v": "long"})
    assert Schema(parts | obj(v=ref("text")) | {"unevaluatedProperties": False}).check({"w": 1})
    with pytest.raises(ValueError, match="nope"):
        Schema({"additionalProperties": ref("nope")}).check({"a": 1})


def test_the_runtime_works_without_package_metadata():
    script = """if True:
        import importlib.metadata as metadata
        import pydantic, jsonschema_rs
        def missing(name):
            raise metadata.PackageNotFoundError(name)
        metadata.version = missing
        from toolmint.runtime import Schema
        assert Schema({"$ref": "#/$defs/a", "$defs": {"a": {"minimum": 1}}}).check(2) == 2
    """
    subprocess.run([sys.executable, "-c", script], check=True)
