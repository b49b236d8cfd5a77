"""An operation that could never be called is repaired, or warned of."""

import pytest
from toolmint.codegen import GenerationError, generate_package

from openapi_parts import api, as_json, get, http_of, parameter, post
from support import INTEGER, STRING, obj, shown


def needing(schema):
    return post(requestBody=as_json(schema) | {"required": True})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "object", "allOf": [{"type": "array"}], "properties": {}}, [], {}),
        (STRING | {"pattern": "/^[a-z]+$/i"}, "aB", "a1"),
        (STRING | {"pattern": "/^a$/"}, "a", "A"),
        (STRING | {"enum": ["auto", False, 2]}, "false", False),
    ],
)
def test_a_schema_that_nothing_fits_is_repaired(build, schema, good, bad):
    built = build(needing(schema))
    assert built.codes == ["repaired-keyword"]
    assert (built.runs({"body": good}), built.runs({"body": bad})) == (True, False)


def test_properties_by_reference(build):
    source = needing({"properties": {"$ref": "#/x-shared"}, "required": ["id", "n"]})
    built = build(source | {"x-shared": {"n": INTEGER, "id": {"readOnly": True}}})
    assert (built.runs({"body": {"n": 1}}), built.runs({"body": {"n": "1"}})) == (True, False)


@pytest.mark.parametrize(
    ("schema", "place"),
    [
        (obj(["a"], a={"allOf": [STRING, INTEGER]}), "body.a"),
        (obj(["a"], a=INTEGER | {"minimum": 3, "maximum": 2}), "body.a"),
        (obj(["a"], b=STRING) | {"additionalProperties": False}, "body.a"),
        (
            {"type": "array", "minItems": 1, "items": STRING | {"minLength": 2, "maxLength": 1}},
            "body",
        ),
        (obj(a={"allOf": [STRING, INTEGER]}), None),
        (
            {"anyOf": [{"allOf": [STRING, INTEGER]}, STRING | {"pattern": "^(?=x)\\w{40}(?<=y)$"}]},
            None,
        ),
    ],
)
def test_a_tool_that_provably_takes_no_call_is_warned_of(project, schema, place):
    said = [each.message for each in generate_package(needing(schema)).problems]
    warning = f"the tool can never be called, since no value of {place} fits its schema"
    assert said == ([warning] if place else [])


def operation(path, *parameters, version="3.0.4", **more):
    return api(
        {path: {"get": {"operationId": "act", "parameters": [*parameters], **more}}}, version
    )


def test_a_variable_in_the_query_is_its_parameter(build):
    built = build(operation("/files?op=read&p={path}", parameter("path")))
    request = http_of(built.tool.spec.definition.http)
    assert (request["path"], request["parameters"]) == (
        "/files?op=read",
        {"p": {"in": "query"}},
    )


def test_a_path_parameter_under_an_old_name_keeps_its_schema(build):
    built = build(operation("/teams/{team}", parameter("user", "path", schema=INTEGER)))
    assert (built.codes, shown(built.tool)["properties"]) == (
        ["repaired-keyword"],
        {"team": INTEGER},
    )


@pytest.mark.parametrize("keys", [[], ["page"]])
def test_a_query_object_is_required_only_if_a_key_is(build, keys):
    paging = parameter("paging", required=True, schema=obj(keys, page=INTEGER))
    assert build(get(parameters=[paging])).runs({}) == (not keys)


def test_a_patch_of_an_operation_that_is_left_out_is_an_error(project):
    source = operation("/a/{b}", parameter("c", "path"), parameter("d", "path"))
    source["paths"]["/other"] = {"get": {}}
    with pytest.raises(GenerationError, match="left out"):
        generate_package(source, patches={"act": [{"op": "remove", "path": "/http"}]})


@pytest.mark.parametrize(
    ("top", "own", "is_hidden"),
    [
        (None, None, True),
        ([{"key": []}], None, True),
        ([{"token": []}], [{"token": []}, {"key": []}], True),
        ([{"key": []}], [{"token": []}], False),
        ([{"key": []}], [], False),
    ],
)
def test_a_scheme_hides_a_parameter_only_where_it_applies(build, top, own, is_hidden):
    schemes = {"key": {"type": "apiKey", "in": "query", "name": "k"}, "token": {"type": "http"}}
    source = operation("/a", parameter("k"), security=own)
    built = build(source | {"security": top, "components": {"securitySchemes": schemes}})
    assert ("k" not in shown(built.tool)["properties"]) == is_hidden


@pytest.mark.parametrize(
    ("hosts", "warned"), [(["a", "a"], []), (["a", "b"], ["t0", "t1"]), ([None, "b"], ["t1"])]
)
def test_with_no_servers_at_the_top_another_host_is_still_warned_of(project, hosts, warned):
    paths = {
        f"/{n}": {"get": {"operationId": f"t{n}", "servers": host and [{"url": f"https://{host}"}]}}
        for n, host in enumerate(hosts)
    }
    assert [each.tool for each in generate_package(api(paths)).problems] == warned


def test_openapi_3_2(build):
    body = {"content": {"application/json": {"$ref": "#/components/mediaTypes/search"}}}
    item = {
        "query": {"operationId": "search", "requestBody": body},
        "additionalOperations": {"COPY": {"operationId": "copy"}, "A B": {}},
        "get": {"parameters": [{"name": "q", "in": "querystring"}]},
    }
    media = {"mediaTypes": {"search": {"schema": obj(text=STRING)}}}
    built = build(api({"/books": item}, "3.2.0", components=media))
    facts = {
        k: (it.spec.definition.http.method, it.spec.read_only) for k, it in built.tools.items()
    }
    assert facts == {"copy": ("COPY", False), "search": ("QUERY", True)}
    assert built.codes == ["left-out"] * 2 and not built.runs({"body": {"text": 1}}, "search")
