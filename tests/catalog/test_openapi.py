"""From a description to tools: names, arguments, bodies, references and faults."""

import json

import pytest
from toolmint.codegen import GenerationError, generate_package

from openapi_parts import api, as_json, component, get, http_of, parameter, post, posting
from support import INTEGER, STRING, obj, shown, tool

BINARY = {"type": "string", "format": "binary"}
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def http(built):
    return http_of(built.tool.spec.definition.http)


def arguments(built):
    return list(shown(built.tool)["properties"])


def problems(source, **options):
    try:
        return generate_package(source, **options).problems
    except GenerationError as error:
        return error.problems


def test_names_hints_and_text(build):
    paths = {
        "/": {"head": {}},
        "/shelves/{id}": {
            "parameters": [parameter("id", "path")],
            "get": {"summary": "Get a shelf.", "description": "With its books."},
            "put": {"operationId": "shelves/put", "deprecated": True},
            "delete": {},
            "patch": {},
        },
        "x-note": {"get": {}},
    }
    specs = {t.spec.definition.source_name: t.spec for t in build(api(paths)).tools.values()}
    assert {name: (s.read_only, s.idempotent) for name, s in specs.items()} == {
        "head_root": (True, True),
        "get_shelves_by_id": (True, True),
        "shelves/put": (False, False),
        "delete_shelves_by_id": (False, False),
        "patch_shelves_by_id": (False, False),
    }
    assert specs["get_shelves_by_id"].definition.description == "Get a shelf.\n\nWith its books."
    assert specs["shelves/put"].definition.description == "PUT /shelves/{id}\n\nDeprecated."


def test_no_operation_keeps_a_name_that_two_have(build):
    source = api({"/a": {"get": {"operationId": "go"}, "delete": {"operationId": "go"}}})
    assert build(source).tools.keys() == {"GET /a", "DELETE /a"}
    assert [each.code for each in problems(source)] == ["name-collision"] * 2


def test_a_contested_name_gets_its_place_as_a_suffix(build):
    places = [parameter("id", place) for place in ("cookie", "header", "query", "path")]
    more = [parameter("body"), parameter("id_query", "header")]
    built = build(api({"/t/{id}": {"post": {"parameters": places + more, **posting(obj())}}}))
    assert http(built)["parameters"] == {
        "id_cookie": {"in": "cookie", "name": "id"},
        "id_header": {"in": "header", "name": "id"},
        "id_query_": {"in": "query", "name": "id"},
        "id": {"in": "path"},
        "body_query": {"in": "query", "name": "body"},
        "id_query": {"in": "header"},
    }
    assert not built.runs({"id": "a", "undeclared": 1})


@pytest.mark.parametrize("version", ["2.0", "3.1.0"])
def test_what_a_scheme_covers_is_no_argument_and_the_rest_can_be_supplied(build, version):
    schemes = {
        "a": {"type": "apiKey", "in": "header", "name": "X-KEY"},
        "b": {"type": "apiKey", "in": "query", "name": "key"},
    }
    names = [("x-key", "header"), ("key", "query"), ("key", "header"), ("token", "query")]
    listed = [parameter(*each) for each in [*names, ("Authorization", "header")]]
    source = get(version, parameters=listed)
    source |= {"securityDefinitions": schemes, "components": {"securitySchemes": schemes}}
    assert arguments(build(source)) == ["key", "token"]
    code = generate_package(source, credentials=["token"]).files["act.py"]
    assert 'credentials=["token"]' in code


def test_filters_take_tags(build):
    paths = {
        f"/{n}": {"get": {"operationId": n, "tags": [n[0] + "-group"]}} for n in ("a1", "a2", "b")
    }
    assert build(api(paths), include=["a-group"], exclude=["a2"]).tools.keys() == {"a1"}
    assert build(api(paths), exclude=["a-*"]).tools.keys() == {"b"}
    (unused,) = problems(api(paths), exclude=["b-grop"])
    assert unused.remedy == 'Did you mean "b-group"?'


@pytest.mark.parametrize(
    ("offered", "schema", "chosen", "way"),
    [
        (["application/xml", FORM, "application/json"], obj(a=STRING), "application/json", "json"),
        (["*/*"], obj(a=STRING), "application/json", "json"),
        (
            ["application/json-patch+json", "application/x+json"],
            obj(),
            "application/x+json",
            "json",
        ),
        (["application/json-patch+json"], {"type": "array"}, "application/json-patch+json", "json"),
        ([MULTIPART, FORM], obj(a=STRING), FORM, "form"),
        ([FORM, MULTIPART], obj(a={"type": "array", "items": BINARY}), MULTIPART, "multipart"),
        (["application/json", MULTIPART], obj(a=BINARY), MULTIPART, "multipart"),
        (["application/x-amz-json-1.1"], obj(a=STRING), "application/x-amz-json-1.1", "json"),
        (["application/octet-stream"], {"type": "object"}, "application/octet-stream", "binary"),
        (["application/xml"], STRING, "application/xml", "text"),
        (["text/*"], {}, "text/plain", "text"),
        (["application/json", "application/x-tar"], BINARY, "application/x-tar", "binary"),
        (["image/*"], {}, "application/octet-stream", "binary"),
        (["image/png"], {"type": "string", "format": "byte"}, "image/png", "text"),
    ],
)
def test_the_media_type_fits_the_schema(build, offered, schema, chosen, way):
    content = {kind: {"schema": schema} for kind in offered}
    body = {"name": "any", "in": "body", "schema": schema}
    for source in (
        post(requestBody={"content": content}),
        post("2.0", consumes=offered, parameters=[body]),
    ):
        sent = http(build(source))["body"]
        assert (sent["type"], sent["as"]) == (chosen, way)


@pytest.mark.parametrize(
    "schema",
    [
        BINARY | {"maxLength": 3},
        {"contentMediaType": "application/octet-stream"},
        {"anyOf": [BINARY, {"type": "null"}]},
        component("File"),
    ],
)
def test_a_file_is_base64_however_it_is_declared(build, schema):
    source = post("3.1.0", **posting(obj(scan=schema, note=STRING), MULTIPART))
    built = build(source | {"components": {"schemas": {"File": BINARY}}})
    assert list(http(built)["body"]["fields"]) == ["scan"]
    assert http(built)["body"]["fields"]["scan"]["binary"]
    assert "as base64" in json.dumps(shown(built.tool))
    assert built.runs({"body": {"scan": "AAAA"}})
    assert not built.runs({"body": {"scan": 1}})


def test_form_data_makes_a_closed_body(build):
    fields = [
        {"name": "scan", "in": "formData", "type": "file", "required": True},
        {"name": "ids", "in": "formData", "type": "array", "items": INTEGER},
    ]
    built = build(post("2.0", parameters=fields))
    assert http(built)["body"] == {
        "type": MULTIPART,
        "as": "multipart",
        "fields": {"scan": {"binary": True}, "ids": {"explode": False}},
    }
    assert built.runs({"body": {"scan": "AAAA", "ids": [1]}})
    assert not any(map(built.runs, [{}, {"body": {}}, {"body": {"scan": "", "other": 1}}]))


@pytest.mark.parametrize(
    ("method", "schema", "is_kept"),
    [
        ("get", obj() | {"additionalProperties": False}, False),
        ("get", {}, False),
        ("get", obj(q=STRING), True),
        ("delete", obj() | {"additionalProperties": False}, False),
        ("delete", {"type": "object"}, True),
        ("delete", {"type": "array"}, True),
        ("post", obj() | {"additionalProperties": False}, True),
    ],
)
def test_only_a_pointless_body_is_dropped(build, method, schema, is_kept):
    built = build(api({"/t": {method: {"requestBody": as_json(schema)}}}))
    assert arguments(built) == ["body"] * is_kept


def test_read_only_keys_are_not_required_through_references_and_all_of(build):
    schemas = {"Id": INTEGER | {"readOnly": True}, "Base": obj(["id"], id=component("Id"))}
    body = {"allOf": [component("Base"), obj(["id", "name"], name=STRING)], "required": ["id"]}
    built = build(post(**posting(body)) | {"components": {"schemas": schemas}})
    assert built.runs({"body": {"name": "oak"}})
    assert not built.runs({"body": {"id": 1}})


def test_properties_may_have_the_names_of_keywords(build):
    keys = ["$ref", "example", "nullable", "x-nullable", "required", "$id", "format"]
    body = obj(keys) | {"properties": dict.fromkeys(keys, INTEGER), "example": {"$ref": "no.json"}}
    built = build(post("3.1.0", **posting(body)))
    assert built.runs({"body": dict.fromkeys(keys, 1)})
    assert not any(built.runs({"body": dict.fromkeys(keys, 1) | {key: "1"}}) for key in keys)


def test_identifiers_and_anchors_of_3_1(build):
    schemas = {
        "Tree": obj(size={"$ref": "#/$defs/size"}, twig={"$ref": "#"}, tag={"$ref": "tag"})
        | {"$id": "https://example.com/tree", "$defs": {"size": INTEGER}},
        "Tag": {"$id": "https://example.com/tag", "enum": ["old"]},
        "Ring": {"$anchor": "ring", "type": "boolean"},
        "Filter": obj(n=INTEGER, inner={"$recursiveRef": "#"}) | {"$recursiveAnchor": True},
    }
    body = obj(tree=component("Tree"), ring={"$ref": "#ring"}, filter=component("Filter"))
    built = build(post("3.1.0", **posting(body)) | {"components": {"schemas": schemas}})
    good = {
        "tree": {"twig": {"size": 1, "tag": "old"}},
        "ring": True,
        "filter": {"inner": {"n": 1}},
    }
    assert built.runs({"body": good})
    bad = [{"tree": {"twig": {"size": "1"}}}, {"tree": {"tag": "new"}}, {"ring": 1}]
    assert not any(built.runs({"body": each}) for each in [*bad, {"filter": {"inner": {"n": "1"}}}])


@pytest.fixture
def split(write):
    components = {"schemas": {"Name": STRING | {"minLength": 2}}}
    write("api/api.json", api({"/t": {"$ref": "paths/t.json"}}, components=components))
    operation = {"operationId": "act", "parameters": [{"$ref": "../shared parts.json#/limit"}]}
    write("api/paths/t.json", {"post": operation | posting({"$ref": "../a/Name.json"})})
    write("api/shared parts.json", {"limit": parameter("limit", schema=INTEGER)})
    write("api/a/Name.json", obj(first={"$ref": "../api.json#/components/schemas/Name"}))


@pytest.mark.parametrize("source", ["api/api.json", "api"])
def test_a_description_in_several_files(build, split, source):
    built = build(source)
    assert built.tools.keys() == {"act"}
    assert built.runs({"limit": 1, "body": {"first": "ab"}})
    assert not built.runs({"body": {"first": "a"}})
    assert not built.runs({"limit": "1"})


def test_an_edit_to_another_file_gets_past_the_cache(cli, split, write):
    assert cli("generate", "api", "--out", "out").exit_code == 0
    write("api/a/Name.json", obj(first=INTEGER))
    assert cli("generate", "api", "--out", "out", "--check").exit_code == 1


def test_a_description_among_tool_lists_is_read_only_when_named(build, split, write):
    write("api/list.json", tool("other"))
    assert build("api").tools.keys() == {"other"}
    assert build(["api", "api/api.json"]).tools.keys() == {"act", "other"}


def test_a_fault_is_reported_where_it_stands(split, write):
    write("api/a/Name.json", obj(first={"type": "text"}))
    (problem,) = problems("api/api.json")
    assert (problem.file, problem.tool) == ("api/a/Name.json", "act")
    assert problem.pointer == "/properties/first/type"


@pytest.mark.parametrize(
    ("operation", "code", "pointer"),
    [
        ({"parameters": {"a": 1}}, "bad-description", "/parameters"),
        ({"parameters": ["a"]}, "bad-description", "/parameters/0"),
        ({"parameters": [{"name": "a"}]}, "bad-description", "/parameters/0/in"),
        ({"parameters": [{"in": "query"}]}, "bad-description", "/parameters/0"),
        ({"parameters": [parameter("a", "body")]}, "bad-description", "/parameters/0/in"),
        (
            {"parameters": [parameter("a", required="yes")]},
            "bad-description",
            "/parameters/0/required",
        ),
        ({"parameters": [{"$ref": "#/nowhere"}]}, "bad-reference", "/parameters/0/$ref"),
        ({"parameters": [{"$ref": "../../up.json"}]}, "bad-reference", "/parameters/0/$ref"),
        (
            {"parameters": [{"$ref": "#/paths/~1bad/post/parameters/0"}]},
            "bad-reference",
            "/parameters/0/$ref",
        ),
        (
            {"parameters": [parameter("a", schema={"minimum": "1"})]},
            "bad-schema",
            "/parameters/0/schema/minimum",
        ),
        (
            posting(component("Gone")),
            "bad-reference",
            "/requestBody/content/application~1json/schema/$ref",
        ),
        (posting(obj(a=STRING), "application/xml"), "left-out", "/requestBody"),
        ({"parameters": [{"$ref": "https://example.com/p"}]}, "left-out", "/parameters/0/$ref"),
        ({"parameters": [parameter("a", style="matrix")]}, "left-out", "/parameters/0/style"),
        ({"parameters": [parameter("a", "path")]}, "left-out", ""),
        (posting({"additionalProperties": BINARY}, MULTIPART), "left-out", "/requestBody"),
        ({"$ref": "#/nowhere"}, "bad-reference", "/$ref"),
        (posting({"enum": ["x" * 1_000_000]}), "left-out", ""),
        ({"responses": {"200": {"$ref": "#/nowhere"}}}, "untyped-result", "/responses/200/$ref"),
    ],
)
def test_a_fault_names_its_operation_and_goes_with_it(project, operation, code, pointer):
    source = api({"/good": {"get": {}}, "/bad": {"post": {"operationId": "bad", **operation}}})
    (problem,) = problems(source)
    assert (problem.code, problem.tool) == (code, "bad")
    assert problem.pointer == f"/paths/~1bad/post{pointer}"
    assert problem.remedy
    assert not problems(source, exclude=["bad"])
    if problem.severity == "warning":
        assert ("bad.py" in generate_package(source).files) == (code != "left-out")


def test_every_operation_that_is_left_out_is_named(cli, write):
    xml = {f"/p{n}": {"post": posting(obj(a=STRING), "text/xml")} for n in range(6)}
    write("api.json", api({"/good": {"get": {}}, **xml}))
    result = cli("generate", "api.json", "--out", "out")
    assert result.exit_code == 0
    assert all(f"warning[left-out] api.json: tool post_p{n}" in result.stderr for n in range(6))


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        (api({}, "4.0.0"), "bad-description", 'version "4.0.0" is not supported'),
        (api([1]), "bad-description", "expected an object"),
        (api({}), "no-tools", "no tools"),
        (api({"/t": {"GET": {}, "get": {}}}), "left-out", '"GET" is no method'),
        (api({"/t/{id}": {"get": {}}}), "repaired-keyword", '"id" is not declared'),
        (
            get(servers=[{"url": "https://b.example"}]) | {"servers": [{"url": "/"}]},
            "own-server",
            "b.example",
        ),
    ],
)
def test_other_findings(project, source, code, words):
    (problem,) = problems(source)
    assert problem.code == code
    assert words in problem.message


def test_a_patch_must_leave_a_request_that_can_be_made(build):
    source = get(parameters=[parameter("a")])
    add = {"op": "add", "path": "/inputSchema/properties/b", "value": STRING}
    place = {"op": "add", "path": "/http/parameters/b", "value": {"in": "header"}}
    assert arguments(build(source, patches={"act": [add, place]})) == ["a", "b"]
    for patch in ([add], [place | {"value": {"in": "host"}}], [{"op": "remove", "path": "/http"}]):
        assert {each.code for each in problems(source, patches={"act": patch})} == {"bad-patch"}


def test_a_tool_list_cannot_bring_a_request(build):
    built = build(tool(http={"method": "DELETE", "path": "/"}))
    assert built.tool.spec.definition.http is None


def test_diff_and_lint_read_descriptions(cli, write):
    old = api({"/a": {"get": {"operationId": "act", "parameters": [parameter("q")]}}})
    now = [parameter("q", "header", required=True)]
    write("old.json", old)
    write("new.json", api({"/b": {"get": {"operationId": "act", "parameters": now}}}))
    result = cli("diff", "old.json", "new.json")
    assert result.exit_code == 1
    for words in ("input-narrowed", '/http/path: was "/a", is now "/b"', "/http/parameters/q/in"):
        assert words in result.stdout
    assert cli("diff", "old.json", "old.json").stdout == "no changes\n"
    assert "no-description" in cli("lint", "old.json").stdout


def test_sections_and_operations_may_be_references(build, write):
    root = api({"$ref": "paths.json"}, components={"$ref": "parts.json"})
    write("api.json", root | {"x-ms-paths": {"/t?op=list": {"get": {"operationId": "other"}}}})
    write("paths.json", {"/t": {"delete": {"$ref": "drop.json"}}})
    name = {"$ref": "api.json#/components/schemas/Name"}
    listed = [parameter("tag", required="true", schema=name), parameter("key")]
    write("drop.json", {"operationId": "act", "tags": ["a"], "parameters": listed})
    schemes = {"k": {"type": "apiKey", "in": "query", "name": "key"}}
    schemas = {"Name": STRING | {"description": {"$ref": "name.md"}}}
    write("parts.json", {"securitySchemes": schemes, "schemas": schemas})
    assert build("api.json").tools.keys() == {"act", "other"}
    built = build("api.json", include=["a"])
    assert arguments(built) == ["tag"]
    assert [built.runs(each) for each in ({"tag": "x"}, {"tag": 1}, {})] == [True, False, False]


def test_a_parameter_written_as_in_another_version_or_place(build):
    listed = [{"name": "n", "in": "query", "type": "integer"}, parameter("q", style="simple")]
    built = build(get(parameters=listed))
    assert http(built)["parameters"]["q"] == {"in": "query"}
    assert [built.runs({"n": each}) for each in (1, "1")] == [True, False]


def test_a_key_may_be_made_read_only_beside_the_schema_that_requires_it(build):
    body = {"allOf": [component("Base"), obj(id={"readOnly": True})]}
    schemas = {"Base": obj(["id", "name"], id=INTEGER, name=STRING)}
    built = build(post(**posting(body)) | {"components": {"schemas": schemas}})
    assert [built.runs({"body": each}) for each in ({"name": "oak"}, {"id": 1})] == [True, False]


def test_a_bound_name_that_stays_in_a_body_gets_a_warning(project):
    paths = {"/a": {"get": {"parameters": [parameter("tenant")]}}}
    paths["/b"] = {"post": posting(obj(tenant=STRING))}
    (problem,) = problems(api(paths), bound=["tenant"])
    assert (problem.code, problem.tool) == ("not-enforced", "post_b")
