"""Which replies give a result its type."""

import copy
import json
import random
from typing import Any

import pytest
from toolmint.codegen import GenerationError, generate_package

from openapi_parts import as_json, component, get, ok, post, posting
from random_schemas import SEED
from support import INTEGER, ROOT, STRING, obj, run_module

STRINGS = {"type": "array", "items": STRING}


@pytest.mark.parametrize(
    ("responses", "expected"),
    [
        (ok(STRINGS), list[str]),
        (ok(STRINGS) | {"204": {}}, list[str] | None),
        (ok(STRINGS) | {"201": as_json(INTEGER)}, list[str] | int),
        (ok(STRINGS) | {"404": {}, "default": as_json(STRING)}, list[str]),
        (ok(STRINGS) | {"202": {"content": {"image/png": {}}}}, list[str] | bytes),
        (ok(STRING, "text/plain"), str),
        (ok({"type": "string", "format": "binary"}), bytes),
        (ok(STRING, "application/zip"), bytes),
        ({}, Any),
        ({"204": {}}, Any),
        (ok({}), Any),
        (ok(obj(a=STRING), "application/xml"), Any),
    ],
)
def test_the_type_of_a_result(build, responses, expected):
    assert build(get(responses=responses)).tool.spec.definition.result_type == expected


@pytest.mark.parametrize("reference", ["#/nowhere", "https://schemas.invalid/shelf.json"])
def test_a_broken_reference_costs_only_its_own_place(build, reference):
    schemas = {"Book": obj(["id"], id=INTEGER, shelf={"$ref": reference})}
    built = build(get(responses=ok(component("Book"))) | {"components": {"schemas": schemas}})
    assert built.codes == ["untyped-result"]
    assert "id: int\n    shelf: Any = None" in built.generated.files["models.py"]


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
    module, built.session.result = built.module(), {"shelf": {"row": 3}, "result": {"n": 2}}
    body = module.ActBody(shelf=module.Shelf(row=1), result=module.Result(n=1))
    result = built.tool.call(module.ActArgs(body=body))
    assert (type(result), result.shelf.row, result.result.n) == (module.ActResult, 3, 2)
    assert type(result.shelf) is built.module("models").Shelf
