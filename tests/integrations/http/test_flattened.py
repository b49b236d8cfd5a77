"""With `flatten`, a body's fields are arguments, and the request is the same."""

import json
import re

import pytest
from toolmint.runtime import Executor, MemoryStore, Policy

from openapi_parts import as_json, component, parameter, post, posting
from support import INTEGER, ROOT, STRING, obj, request, shown
from wire import description

CASES = ROOT.parent / "shared" / "openapi" / "wire_cases.json"
FORM = "application/x-www-form-urlencoded"


def required(schema, *media_type):
    return {"requestBody": as_json(schema, *media_type) | {"required": True}}


@pytest.fixture
def flat(build, session):
    def flat(source, values=None, **options):
        built = build(source, flatten=True, values=values, **options)
        return built.package.Toolkit(session, **({"bound": values} if values else {})).act

    return flat


def names(tool):
    return list(shown(tool)["properties"])


def seen(arrival):
    """A multipart boundary is random."""
    text = repr((arrival.method, arrival.target, arrival.headers.items(), arrival.body))
    return re.sub("[0-9a-f]{32}", "", text)


@pytest.mark.skipif(not CASES.is_file(), reason="The wire cases are not there.")
def test_the_wire_cases_make_the_same_requests(api, build, session):
    flattened = 0
    for case in json.loads(CASES.read_bytes())["cases"]:
        source, args = description(case, "127.0.0.1"), case["args"]
        if not isinstance(args.get("body"), dict):
            continue
        tools = [build(source, flatten=each).package.Toolkit(session).op for each in (False, True)]
        places = tools[1].spec.definition.http.parameters.items()
        fields = {each.name or key: key for key, each in places if each.place == "body"}
        rest = {key: value for key, value in args.items() if key != "body"}
        flat_args = rest | {fields.get(key, key): value for key, value in args["body"].items()}
        flattened += bool(fields)
        outcomes = []
        for tool, given in zip(tools, (args, flat_args if fields else args), strict=True):
            api.arrivals.clear()
            status = tool.invoke(request("op", given)).status
            outcomes.append((status, list(map(seen, api.arrivals))))
        assert outcomes[0] == outcomes[1], case["name"]
    assert flattened >= 10


def test_every_value_arrives_as_it_was_sent(api, flat):
    schema = obj(a={}, b={}, c={}, body=STRING)
    tool, args = flat(post(**posting(schema))), {"c": None, "body": "text", "b": [], "a": {}}
    tool.invoke(args)
    assert api.only.body == b'{"c":null,"body":"text","b":[],"a":{}}'


def test_a_parameter_keeps_a_contested_name(api, flat):
    schema = obj(name=STRING, name_body=STRING)
    tool = flat(post(parameters=[parameter("name")], **posting(schema, FORM)))
    assert names(tool) == ["name", "name_body_", "name_body"]
    tool.invoke({"name": "q", "name_body_": "a", "name_body": "b"})
    assert (api.only.target, api.only.body) == ("/t?name=q", b"name=a&name_body=b")


def test_a_body_is_sent_empty_only_if_it_is_required(api, flat):
    flat(post(**required(obj(a=STRING)))).invoke({})
    flat(post(**posting(obj(a=STRING)))).invoke({})
    assert [each.body for each in api.arrivals] == [b"{}", b""]


def test_a_body_that_may_be_left_out_needs_its_fields_only_if_it_is_sent(flat):
    tool = flat(post(**posting(obj(["a"], a=STRING, b=STRING))))
    calls = ({}, {"a": "x"}, {"b": "x"}, {"a": "x", "other": 1})
    statuses = [tool.invoke(request("act", args)).status for args in calls]
    assert statuses == ["success", "success", "error", "error"]


def test_undeclared_keys_go_in_the_body_where_it_allows_them(api, flat):
    is_open, is_closed = (
        flat(post(**posting(obj(a=STRING) | more)))
        for more in ({}, {"additionalProperties": False})
    )
    assert "not taken" in is_open.invoke({"body": {"a": "x"}})
    assert is_closed.invoke(request("act", {"other": 1})).status == "error"
    is_open.invoke({"other": 1, "a": "x"})
    assert api.only.body == b'{"other":1,"a":"x"}'


def test_a_misspelt_parameter_is_not_taken_for_a_field(api, flat):
    tool = flat(post(parameters=[parameter("dry_run")], **posting(obj(a=STRING))))
    assert tool.invoke(request("act", {"dryRun": "true"})).status == "error" and not api.arrivals


def test_what_is_said_of_the_body_is_kept(flat):
    body = as_json(obj(a=STRING)) | {"description": "Only a can change."}
    assert (
        flat(post(summary="Edit.", requestBody=body)).description == "Edit.\n\nOnly a can change."
    )


def test_fields_come_through_references_and_all_of(flat):
    schemas = {
        "Base": obj(["id"], id=INTEGER),
        "Whole": {"allOf": [component("Base"), obj(b=STRING)]},
    }
    tool = flat(post(**required(component("Whole"))) | {"components": {"schemas": schemas}})
    assert (sorted(names(tool)), shown(tool)["required"]) == (["b", "id"], ["id"])


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": obj(a=STRING)},
        {"type": "object"},
        obj(a=STRING) | {"additionalProperties": STRING},
        obj(a=STRING) | {"minProperties": 1},
        {"oneOf": [obj(a=STRING), obj(b=STRING)]},
        obj(a=STRING) | {"type": ["object", "string"]},
    ],
)
def test_what_is_no_plain_object_stays_a_body(flat, schema):
    assert names(flat(post(**posting(schema)))) == ["body"]


def test_a_refusal_names_the_argument(flat):
    tool = flat(post(**posting(obj(note={}), FORM)))
    assert re.search(r"[ \n]note: null cannot be sent", tool.invoke({"note": None}))


def test_bound_and_once_per_reach_a_field(api, build, session):
    source = post(**required(obj(["tenant", "charge"], tenant=STRING, charge=STRING, n=INTEGER)))
    built = build(source, flatten=True, bound=["tenant"], values={"tenant": "t"})
    options = {"executor": Executor(store=MemoryStore()), "bound": {"tenant": "t"}}
    act = built.package.Toolkit(
        session, policies={"act": Policy(once_per=["charge"])}, **options
    ).act
    act.invoke({"charge": "c", "n": 1})
    assert "already done" in act.invoke({"charge": "c", "n": 2})
    assert (built.codes, json.loads(api.only.body)) == ([], {"charge": "c", "n": 1, "tenant": "t"})


def test_a_field_that_shares_a_bound_parameters_name_is_warned_of(build):
    source = post(parameters=[parameter("owner")], **posting(obj(owner=STRING)))
    built = build(source, flatten=True, bound=["owner"], values={"owner": "o"})
    assert built.codes == ["not-enforced"]


@pytest.mark.parametrize("flatten", [False, True])
def test_a_dropped_field_leaves_the_request_too(build, flatten):
    content = {
        FORM: {"schema": obj(a=STRING, expand={}), "encoding": {"expand": {"explode": True}}}
    }
    source = post(parameters=[parameter("trace")], requestBody={"content": content})
    dropped = ["trace", "expand" if flatten else "body.expand"]
    code = build(source, flatten=flatten, tools={"act": {"drop": dropped}}).code
    assert not re.search("trace|expand", code.partition("HTTP_REQUEST =")[2])


def test_unflattened_a_bodys_class_is_named_after_its_tool(build):
    assert "class ActBody(Model)" in build(post(**posting(obj(a=STRING)))).code
