"""Seeded random schemas with bound arguments, judged against an independent validator."""

import json
import random
from contextlib import suppress

import jsonschema
import pytest
from toolmint.runtime import ToolFailed
from toolmint.runtime._internal import signature_of

from random_schemas import SEED, TOOLS, Schemas, same_json
from support import DRAFTS, exact, request, shown, tool

BOUND = ["a", "kind", "from"]
CALLS = 25


@pytest.mark.parametrize("draft", [7, 2020])
def test_a_call_runs_exactly_when_the_source_accepts_the_whole(build, draft):
    maker = Schemas(random.Random(f"{SEED}/{draft}/bound"), draft)
    schemas = {f"tool_{n}": {"$schema": DRAFTS[draft], **maker.root()} for n in range(TOOLS)}
    for schema in list(schemas.values())[::2]:  # Rules on the call itself are what binding changes.
        a, b, c = (maker.object(1, []) for _ in range(3))
        rules = [{"if": a, "then": b, "else": c}, {"not": a | {"minProperties": 2}}]
        rules += [{"oneOf": [a, b]}, {"dependentSchemas": {"a": a}, "maxProperties": 3}]
        schema["allOf"] = [maker.rng.choice(rules)]
    tools = [tool(name, schema) for name, schema in schemas.items()]
    tools.append(tool("all", {"properties": dict.fromkeys(BOUND, True)}))
    built, ran = build(tools, bound=BOUND, values=dict.fromkeys(BOUND)), 0
    for name, schema in schemas.items():
        module, judge = built.module(name), jsonschema.validators.validator_for(schema)(schema)
        bound = module.DEFINITION.bound
        for _ in range(CALLS if bound else 0):
            drawn = maker.value(schema, schema)
            drawn = drawn if isinstance(drawn, dict) else {}
            rest = {key: value for key, value in drawn.items() if key not in BOUND}
            values = {key: drawn.get(key, "a") for key in bound}
            whole, case = rest | values, (json.dumps(schema), rest, values)
            built.session.calls.clear()
            toolkit = built.package.Toolkit(built.session, bound=dict.fromkeys(BOUND) | values)
            with suppress(ToolFailed):
                toolkit.handle_tool_call(request(name, rest))
            assert exact(built.session.calls) == exact(
                [(name, whole)] * judge.is_valid(whole)
            ), case
            if not built.session.calls:
                continue
            ran += 1
            args = module.DEFINITION.args_model.from_wire(rest)
            assert same_json(args.to_wire(), rest), case
            # A value that passes only where no branch declares it is none of the field's type.
            if all(signature_of(module.DEFINITION).may_take(*each) for each in values.items()):
                echo = module.bind(lambda args, _: args.to_wire(), bound=values)
                assert same_json(echo.call(args), whole), case
        assert not shown(built.tools[name])["properties"].keys() & {*bound}
    assert ran > TOOLS
