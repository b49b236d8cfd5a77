"""Seeded random schemas, judged against an independent validator."""

import json
import random

import jsonschema
import pytest
from pydantic import ValidationError

from random_schemas import SEED, TOOLS, Schemas, same_json
from support import DRAFTS, run_module, shown, tool

CALLS = 25


def random_tools(draft, salt):
    maker = Schemas(random.Random(f"{SEED}/{draft}/{salt}"), draft)
    return maker, {f"tool_{n}": {"$schema": DRAFTS[draft], **maker.root()} for n in range(TOOLS)}


def oracle(schema):
    return jsonschema.validators.validator_for(schema)(schema)


@pytest.mark.parametrize("draft", DRAFTS)
def test_a_tool_runs_exactly_when_its_schema_accepts_the_call(build, mypy, draft):
    maker, schemas = random_tools(draft, "exact")
    built = build([tool(name, schema) for name, schema in schemas.items()])
    verdicts = []
    for name, schema in schemas.items():
        model, judge = built.tools[name].args_model, oracle(schema)
        assert shown(built.tools[name])["properties"].keys() >= schema["properties"].keys()
        for _ in range(CALLS):
            args = maker.value(schema, schema)
            verdicts.append(judge.is_valid(args))
            assert built.runs(args, name) == verdicts[-1], (json.dumps(schema), args)
            if verdicts[-1]:
                assert same_json(model.from_wire(args).to_wire(), args), (json.dumps(schema), args)
            else:
                with pytest.raises(ValidationError):
                    model.from_wire(args)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8
    for check in (
        mypy(built.name, cwd=built.folder.parent),
        run_module("black", "--check", "--diff", ".", cwd=built.folder),
    ):
        assert check.returncode == 0, check.stdout + check.stderr


def hide_some(value, rng):
    """Swap some references and patterns for ones that cannot be enforced."""
    if isinstance(value, list):
        return [hide_some(item, rng) for item in value]
    if not isinstance(value, dict):
        return value
    node = {key: hide_some(item, rng) for key, item in value.items()}
    if "$ref" in node and rng.random() < 0.5:
        node["$ref"] = "https://schemas.invalid/hidden.json"
    if "pattern" in node:
        node["pattern"] = "(^a"
    if "patternProperties" in node:
        node["patternProperties"] = {"(^f": node["patternProperties"]["^f"]}
    return node


@pytest.mark.parametrize("draft", [7, 2020])
def test_what_cannot_be_enforced_never_makes_a_tool_accept_less(build, draft):
    maker, schemas = random_tools(draft, "relaxed")
    hidden = {name: hide_some(each, maker.rng) for name, each in schemas.items()}
    built = build([tool(name, schema) for name, schema in hidden.items()])
    assert built.codes.count("not-enforced") > TOOLS / 4
    refused = 0
    for name, schema in schemas.items():
        for _ in range(CALLS):
            args = maker.value(schema, schema)
            ran = built.runs(args, name)
            refused += not ran
            assert ran or not oracle(schema).is_valid(args), (json.dumps(hidden[name]), args)
    assert refused > TOOLS
