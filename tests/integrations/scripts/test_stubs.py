"""The functions and types that a model and the checker are given."""

import gzip
import json
import re

import pytest
from langchain_core.utils.function_calling import convert_to_openai_tool
from toolmint.integrations.scripts import script_tools
from toolmint.runtime import RichResult

from script_shop import script
from support import INTEGER, ROOT, STRING, Built, Recorder, obj, ref, tool

SHARED = ROOT.parent / "shared"
NODE = obj(["name"], name=STRING, **{"sub-nodes": {"type": "array", "items": ref("node")}})
VALUE = {"anyOf": [INTEGER, {"type": "array", "items": ref("value")}]}


def called_with(arguments):
    plain = {k: v for k, v in arguments.items() if re.fullmatch("(?!from)[a-z]+", k)}
    others = {k: v for k, v in arguments.items() if k not in plain}
    return f"act({''.join(f'{k}={v!r}, ' for k, v in plain.items())}**{others!r})"


def verdict(built, code):
    reply = script_tools(built.toolkit)[0].invoke(script(code))
    return "refused" if "type check" in reply.content else reply.content


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        (
            obj(["from"], **{"from": STRING, "a-b": INTEGER}, c=STRING),
            {"from": "x", "a-b": 1, "c": "y"},
            {"from": 1},
        ),
        (
            obj(**{"it's \"\n": STRING, "__x": STRING, "ﬁ": STRING}),
            {"it's \"\n": "a", "__x": "b", "ﬁ": "c"},
            {"ﬁ": 1},
        ),
        (
            obj(tree=ref("node")) | {"$defs": {"node": NODE}},
            {"tree": {"name": "a", "sub-nodes": [{"name": "b"}]}},
            {"tree": {"name": "a", "sub-nodes": [{"nam": "b"}]}},
        ),
        (obj(v=ref("value")) | {"$defs": {"value": VALUE}}, {"v": [1, [2, []]]}, {"v": [1, ["a"]]}),
        (obj(a={"type": ["string", "null"]}, b=STRING), {"a": None}, {"b": None}),
        (obj(a={"enum": ["x", 1]}, n={"type": "number"}), {"a": 1, "n": 2}, {"a": "y"}),
        (
            obj(kwargs=STRING) | {"additionalProperties": INTEGER},
            {"kwargs": "a", "b": 1},
            {"kwargs": 1},
        ),
        (
            obj(m={"type": "object", "additionalProperties": INTEGER}),
            {"m": {"a": 1}},
            {"m": {"a": "b"}},
        ),
        (
            obj(
                p={"type": "array", "prefixItems": [STRING, INTEGER], "items": False, "minItems": 2}
            ),
            {"p": ["a", 1]},
            {"p": "a"},
        ),
    ],
)
def test_arguments(one, schema, right, wrong):
    built = one(schema)
    assert [verdict(built, called_with(each)) for each in (right, wrong)] == ["ok", "refused"]
    assert built.session.calls == [("act", right)]


def test_a_misspelt_keyword_is_refused_beside_keys_that_are_no_identifiers(one):
    assert verdict(one(obj(**{"a-b": STRING}, city=STRING)), "act(cty='a')") == "refused"


def test_tools_with_the_names_of_builtins_and_classes_of_one_name(build):
    outputs = {"list": obj(["a"], a=STRING), "sum": obj(["b"], b=STRING), "2fa": obj()}
    built = build(
        [tool(name, outputSchema=each | {"title": "Any"}) for name, each in outputs.items()]
    )
    built.session.result = {"a": "x", "b": "y"}
    names = [
        line[4:].partition("(")[0]
        for line in script_tools(built.toolkit)[0].description.splitlines()
        if line[:4] == "def "
    ]
    assert len(names) == 3 and [verdict(built, f"len({name}())") for name in names] == ["2"] * 3
    assert verdict(built, "list(list_()['a'] + sum_()['b'])") == '["x","y"]'
    assert verdict(built, "sum_()['a']") == "refused"


def test_stubs_follow_shaping_and_show_nothing_that_the_application_supplies(build):
    schema = obj(
        tenant=STRING, token=STRING, debug=STRING, city=STRING | {"description": "Where\nto."}
    )
    built = build(
        tool("act", schema, outputSchema=obj(["a", "b"], a=INTEGER, b=INTEGER)),
        values={"tenant": "acme"},
        secrets={"token": "sesame-1234"},
        bound=["tenant"],
        credentials=["token"],
        tools={"act": {"drop": ["debug"], "result": ["a"], "description": "Go there."}},
    )
    built.session.result = {"a": 1, "b": 2}
    shown = script_tools(built.toolkit)[0].description.partition("\n\n")[2]
    assert shown.startswith(
        "# Go there.\n# city: Where to.\ndef act(*, city: str = ...) -> ActResult: ..."
    )
    assert {verdict(built, f"act({name}='x')") for name in ("tenant", "token", "debug")} == {
        "refused"
    }
    assert verdict(built, "act()['b']") == "2"
    assert built.session.calls == [("act", {"tenant": "acme", "token": "sesame-1234"})]


def test_a_script_gets_the_data_of_a_rich_result_or_else_its_text(one):
    built, text = one(obj()), [{"type": "text", "text": "Hello."}]
    for result, value in [
        (RichResult(content=text), "Hello."),
        (RichResult(content=text, data=[1]), "[1]"),
    ]:
        built.session.result = result
        assert verdict(built, "act()") == value


def test_text_stays_text_whatever_it_looks_like(one):
    built = one(obj())
    for result, text in [(RichResult(content=[]), ""), ('{"n": 1.10}\n', '{"n": 1.10}\n')]:
        built.session.result = result
        assert verdict(built, f"act() == {text!r}") == "true"


def test_code_under_a_test_for_null_is_checked(build):
    output = obj(["id"], id=STRING, note={"type": ["string", "null"]}, by=obj(["a"], a=STRING))
    built = build(tool("act", outputSchema=output))
    built.session.result = {"id": "1", "note": None, "by": {"a": "b"}}
    assert verdict(built, 'if act()["note"] is None: act()["idd"]') == "refused"
    assert verdict(built, 'it = act()\nif it["by"] is None: act()["idd"]') == "refused"
    assert [verdict(built, f'act()["by"]["{key}"].upper()') for key in "ax"] == ["B", "refused"]
    assert "_Null" not in script_tools(built.toolkit)[0].description


def test_a_type_may_have_the_name_of_one_in_typing(build):
    reply = {
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Collection"}}}
    }
    built = build(
        {
            "openapi": "3.1.0",
            "paths": {"/it": {"get": {"operationId": "act", "responses": {"200": reply}}}},
            "components": {"schemas": {"Collection": obj(["id"], id=STRING)}},
        }
    )
    built.session.result = {"id": "a"}
    assert [verdict(built, f'act()["{key}"]') for key in ("id", "idd")] == ["a", "refused"]


def test_the_list_of_writes_keeps_an_id_beside_a_wide_argument(one):
    built = one(obj(meta={"type": "object"}, order=STRING))
    code = 'made = act(meta={str(n): n for n in range(200)}, order="A-77")'
    assert '"order":"A-77"' in verdict(built, code)


def test_past_the_budget_a_second_tool_gives_the_stubs(build):
    described = {
        "sendMail": "Send a message.",
        "listInvoices": "List what is owed.",
        "payInvoice": "Pay.",
    }
    line = obj(["sku"], sku=STRING) | {"title": "Line"}
    tools = [
        tool(name, outputSchema=obj(line=line)) | {"description": text}
        for name, text in described.items()
    ]
    toolkit = build(tools).toolkit
    run, find = script_tools(toolkit, max_stub_chars=200)
    assert "def " not in run.description and "send_mail" in run.description
    for query in ("list_invoices", "listInvoices", "what is owed?", "list an invoice"):
        assert find.invoke({"query": query}).startswith("# List what is owed.\ndef list_invoices(")
    assert find.invoke({"query": "weather"}).startswith("No function matches.")
    _, elsewhere = script_tools(toolkit, max_stub_chars=100)
    assert elsewhere.invoke({"query": "PayInvoiceResult"}).startswith(
        "PayInvoiceResult = TypedDict("
    )


@pytest.mark.skipif(not SHARED.exists(), reason="The real descriptions are not there.")
@pytest.mark.parametrize("name", ["github.json", "stripe.yaml"])
def test_a_large_api_costs_little_and_all_its_stubs_hold(packages, tmp_path, name):
    (tmp_path / name).write_bytes(
        gzip.decompress((SHARED / f"openapi/specs/{name}.gz").read_bytes())
    )
    run, find = script_tools(
        Built(packages, tmp_path / name, flatten=True).package.Toolkit(Recorder())
    )
    size = len(json.dumps([*map(convert_to_openai_tool, (run, find))]).encode())
    print(f"\n{name}: {len(run.stubs.functions)} tools in {size:,} bytes of definitions")
    assert size < 6000


def test_a_list_in_a_variable_may_hold_fewer_kinds_than_the_argument(one):
    labels = {"type": "array", "items": {"anyOf": [STRING, obj(name=STRING)]}}
    built = one(obj(body=obj(labels=labels), at={"type": "array", "items": {"type": "number"}}))
    assert verdict(built, 'a, b = ["bug"], [1]\nact(body={"labels": a}, at=b)') == "ok"
    assert verdict(built, 'act(body={"labels": ["a", {"name": "b"}]}, at=[1, 0.5])') == "ok"
    assert verdict(built, 'act(body={"labels": "bug"})') == "refused"
