"""`arguments`, `drop` and `description`: what a tool takes, shows and refuses."""

import json
import random

import jsonschema
import pytest
from pydantic import ValidationError
from toolmint.codegen import GenerationError, generate_package

from random_schemas import KEYS, SEED, TOOLS, Schemas
from support import DRAFTS, INTEGER, STRING, obj, ref, run_module, shown, tool

ADDRESS = obj(["city"], city=STRING, street=STRING)
ORDER = obj(
    ["amount"],
    amount=INTEGER,
    expand={"type": "array", "items": STRING},
    billing=ref("address"),
    shipping={
        "anyOf": [obj(["name"], name=STRING, phone=STRING, to=ref("address")), {"const": ""}]
    },
    lines={"type": "array", "items": obj(sku=STRING, note=STRING)},
    **{"api.version": STRING},
) | {"$defs": {"address": ADDRESS}, "examples": [{"amount": 1, "expand": ["a"]}]}


def refusal(source, tools, **options):
    with pytest.raises(GenerationError) as raised:
        generate_package(source, tools=tools, **options)
    return str(raised.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"drop": ["expand", "shipping.phone", "shipping.to.street", "lines.note", "api.version"]},
        {"arguments": ["amount", "billing", "shipping.name", "shipping.to.city", "lines.sku"]},
    ],
)
def test_what_is_left_out_is_in_no_view_or_class_and_is_refused(one, settings):
    built = one(ORDER, tools={"act": settings})
    views = [built.toolkit.get_tools(each)[0] for each in (None, "openai-strict", "gemini")]
    for text in (*(json.dumps(shown(each)) for each in views), built.code.partition("INPUT_")[0]):
        assert not [word for word in ("expand", "phone", "note", "version") if word in text]
        assert text.count("street") in (1, 2)  # That of `billing`, which strict mode requires too.
    kept = {"amount": 1, "billing": {"city": "A", "street": "B"}, "lines": [{"sku": "s"}]}
    assert built.runs(kept | {"shipping": {"name": "N", "to": {"city": "C"}}})
    assert built.runs(kept | {"shipping": ""})
    for more in (
        {"expand": []},
        {"expand[0]": "a"},
        {"Expand": []},
        {"shipping[phone]": "1"},
        {"api.version": "2"},
        {"lines": [{"sku": "s"}, {"note": "n"}]},
        {"shipping": {"name": "N", "to": {"city": "C", "street": "S"}}},
    ):
        assert not built.runs(kept | more)
        with pytest.raises(ValidationError, match="leave it out"):
            built.tool.args_model.from_wire(kept | more)
    assert built.runs(kept | {"undeclared": 1}) == ("drop" in settings)


def test_a_declared_key_is_never_taken_for_a_dropped_one(one):
    built = one(
        obj(created=STRING, **{"created[gte]": STRING}), tools={"act": {"drop": ["created"]}}
    )
    assert (built.runs({"created[gte]": "a"}), built.runs({"created[lt]": "a"})) == (True, False)


def test_a_class_keeps_its_name(one):
    built = one(ORDER, tools={"act": {"arguments": ["amount", "billing.city"]}})
    assert list(built.module().Address.model_fields) == ["city"]


def test_a_member_of_a_union_that_needs_a_dropped_key_goes(one):
    schema = obj(id=INTEGER, name=STRING) | {
        "oneOf": [{"required": ["id"]}, {"required": ["name"]}]
    }
    built = one(schema, tools={"act": {"drop": ["name"]}})
    assert "name" not in json.dumps(shown(built.tool)) + built.tool.description
    assert (built.runs({"id": 1}), built.runs({})) == (True, False)


def test_a_value_that_refers_to_the_root_keeps_all_of_it(one):
    built = one(obj(secret=STRING, child={"$ref": "#"}), tools={"act": {"drop": ["secret"]}})
    assert (built.runs({"secret": "a"}), built.runs({"child": {"secret": "a"}})) == (False, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"drop": ["amount"]}, '"amount" is required, but is left out. Take it out of drop.'),
        ({"arguments": []}, '"amount" is required, but is left out. Add it to arguments.'),
        ({"arguments": ["amount", "shipping.phone"]}, '"shipping.name" is required'),
        ({"drop": ["shipping.to.city"]}, '"shipping.to.city" is required'),
        ({"arguments": ["amuont"]}, 'write it in the place of "amuont"'),
        ({"drop": ["expnd"]}, 'no such argument. Did you mean "expand"?'),
        ({"drop": ["shiping.to.stret"]}, 'Did you mean "shipping.to.street"?'),
        ({"drop": ["amount.cents"]}, 'Did you mean "amount"?'),
        ({"drop": "expand"}, "drop must be a list of paths"),
        ({"argument": []}, "Did you mean arguments?"),
        ({"result": []}, "one or more paths"),
        ({"search": {"drop": []}}, 'holds a dot: "act.search"'),
    ],
)
def test_settings_that_cannot_be_meant(project, settings, message):
    assert message in refusal(tool("act", ORDER), {"act": settings})


def test_a_glob_needs_a_path_in_only_one_of_its_tools(build):
    tools = [tool("act", ORDER), tool("ping", obj(n=INTEGER)), tool("other", obj(zone=STRING))]
    tables = {"*": {"drop": ["expand"]}, "a*": {"drop": ["lines"]}, "other": {"drop": ["zone"]}}
    built = build(tools, tools=tables, exclude=["other"])
    assert {"expand", "lines"}.isdisjoint(shown(built.tools["act"])["properties"])
    assert "no such argument" in refusal(tools, {"p*": {"drop": ["expand"]}})
    assert 'Did you mean "ping"?' in refusal(tools, {"pong": {"drop": ["n"]}})


def test_what_the_application_supplies_needs_no_choosing(one):
    schema = obj(["tenant"], tenant=STRING, n=INTEGER, m=INTEGER)
    options = {"bound": ["tenant"], "values": {"tenant": "t"}}
    built = one(schema, tools={"act": {"arguments": ["n"]}}, **options)
    assert [built.reply(args).status for args in ({"n": 1}, {"m": 1})] == ["success", "error"]
    assert built.session.calls == [("act", {"n": 1, "tenant": "t"})]
    assert "supplies it" in refusal(
        tool("act", schema), {"act": {"drop": ["tenant"]}}, bound=["tenant"]
    )


def test_a_description_under_the_tools_own_name_holds(build):
    tables = {"act": {"description": "Mine."}, "*": {"description": "Anyone's."}}
    built = build([tool("act", description="Old."), tool("other")], tools=tables)
    assert [each.description for each in built.tools.values()] == ["Mine.", "Anyone's."]


def test_a_warning_about_a_dropped_argument_goes_with_it(one):
    schema = obj(odd=STRING | {"pattern": "(^"}, n=INTEGER)
    assert one(schema, tools={"act": {"drop": ["n"]}}).codes == ["not-enforced"]
    assert one(schema, tools={"act": {"drop": ["odd"]}}).codes == []


def has_key(value, keys):
    if isinstance(value, list):
        return any(has_key(item, keys) for item in value)
    if not (isinstance(value, dict) and keys[0] in value):
        return False
    return len(keys) == 1 or has_key(value[keys[0]], keys[1:])


@pytest.mark.parametrize("draft", [7, 2020])
def test_a_call_runs_exactly_when_the_source_accepts_it_and_it_has_nothing_dropped(build, draft):
    maker = Schemas(random.Random(f"{SEED}/{draft}/drop"), draft)
    schemas, tables = {}, {}
    while len(schemas) < TOOLS:
        schema, name = {"$schema": DRAFTS[draft], **maker.root()}, f"tool_{len(schemas)}"
        first = maker.rng.choice([*schema["properties"], "a"])
        table = {name: {"drop": [".".join([first, *maker.rng.sample(KEYS, len(schemas) % 2)])]}}
        try:
            generate_package(tool(name, schema), tools=table)
        except GenerationError as error:
            assert {each.code for each in error.problems} & {"bad-config", "left-out-required"}
        else:
            schemas[name], tables = schema, tables | table
    built, outcomes = build([tool(*each) for each in schemas.items()], tools=tables), set()
    for name, schema in schemas.items():
        judge, keys = jsonschema.validators.validator_for(schema)(schema), tables[name]["drop"][0]
        for args in (maker.value(schema, schema) for _ in range(25)):
            outcomes.add(facts := (judge.is_valid(args), has_key(args, keys.split("."))))
            assert built.runs(args, name) == (facts == (True, False)), (schema, keys, args)
    assert len(outcomes) == 4
    assert run_module("black", "--check", "-q", ".", cwd=built.folder).returncode == 0
