"""What counts as a tool, and what is said of the rest."""

import random

import pytest
from toolmint._problems import Report
from toolmint._tools.entries import find_entries
from toolmint.codegen import GenerationError, generate_package

from random_schemas import SEED
from support import INTEGER, STRING, obj, tool

SCHEMA = obj(city=STRING)
ACT, OTHER = tool("act", SCHEMA), tool("other", SCHEMA)
PING = {"name": "ping", "description": "Ping."}
CITY = {"name": "city", "type": "string", "description": "Where."}
MANIFEST = {"name": "desk", "description": "A server.", "version": "1.0", "license": "MIT"}


def found(document):
    report = Report()
    entries = find_entries([document], None, report)
    return [each.name for each in entries], [each.code for each in report.problems]


@pytest.mark.parametrize(
    "document",
    [
        MANIFEST,
        [MANIFEST, MANIFEST],
        MANIFEST | {"config": {"description": "Settings.", "parameters": SCHEMA}},
        MANIFEST | {"startCommand": {"type": "stdio", "configSchema": SCHEMA}},
        MANIFEST | {"inputs": {"token": {"description": "A token.", "required": True}}},
        MANIFEST | {"tools": []},
        MANIFEST | {"arguments": {"API_KEY": STRING}},
        PING | {"arguments": {"API_KEY": STRING}, "tools": []},
        PING | {"parameters": SCHEMA, "tools": ["search"]},
        {"mcpServers": {"desk": {"command": "desk", "args": ["-y"], "description": "A server."}}},
        {"mcpServers": {"desk": {"command": "desk", "args": [], "description": "A server."}}},
        {"prompts": [PING | {"arguments": []}]},
        {"prompts": [PING | {"arguments": [CITY]}], "resources": [PING | {"uri": "a:b"}]},
        {"city": {"type": "string", "description": "Where."}, "nights": INTEGER},
        {"input": SCHEMA, "output": SCHEMA},
        [{"name": "city", "in": "query", "schema": STRING}],
        {"tool": "act", "parameters": [{"name": "filter", "schema": SCHEMA}]},
        {"nodes": [{"name": "Start", "type": "trigger", "parameters": {}}]},
        {
            "choices": [
                {"tool_calls": [{"type": "function", "function": PING | {"arguments": "{}"}}]}
            ]
        },
    ],
)
def test_a_file_with_no_tool_is_refused(write, document):
    with pytest.raises(GenerationError):
        generate_package(write("t.json", document))


@pytest.mark.parametrize(
    "document",
    [
        MANIFEST | {"model": {"tools": [{"type": "function", "function": ACT}]}},
        MANIFEST | {"contributes": {"modelTools": [ACT], "commands": [PING]}},
        MANIFEST | {"parameters": {"temperature": 0.2}, "schema": "v1", "tools": [ACT]},
        {"type": "list", "data": [ACT]},
        [MANIFEST | {"specs": [ACT]}],
        {"type": "workspace", "properties": {"tools": [ACT]}},
        {"method": "register", "params": {"tools": [ACT]}},
        {"capabilities": {"tools": {"listChanged": True}}, "tools": [ACT], "prompts": [OTHER]},
        {"tools": [ACT], "tool_choice": {"type": "function", "function": {"name": "act"}}},
        {"tools": [ACT], "copy": {"of": [ACT]}},
        {"getAct": ACT | {"returns": {"description": "A room.", "schema": SCHEMA}}},
        [ACT | {"examples": [{"name": "one", "arguments": {"filter": {"type": "eq"}}}]}],
        {"resources": {"rooms": {"tools": [ACT]}}},
        {"act": {"description": "Act.", "parameters": SCHEMA}, "tags": ["rooms"]},
    ],
)
def test_tools_are_found_at_any_depth_and_nothing_else_is(document):
    assert found(document) == (["act"], [])


@pytest.mark.parametrize(
    "document",
    [
        {"tools": [ACT], "retired": [OTHER]},
        {"catalog": [ACT], "response_format": {"name": "answer", "schema": SCHEMA}},
        {"tools": [ACT | {"related": {"tools": [OTHER]}}]},
        [PING | {"tools": [ACT]}, PING],
        [ACT, MANIFEST],
        {"tool": ACT, "ping": PING},
        {"act": {"description": "Act.", "parameters": SCHEMA}, "info": {"description": "", "v": 1}},
        {"tools": [{"name": "book", "body": SCHEMA, "function": {"name": "act"}}]},
        MANIFEST | {"args": [CITY], "tools": [ACT]},
    ],
)
def test_what_is_passed_over_is_named(document):
    assert found(document) == (["act"], ["passed-over"])


@pytest.mark.parametrize(
    ("document", "codes"),
    [
        (PING, ["no-schema"]),
        (MANIFEST | {"tools": [PING]}, ["no-schema"]),
        ({"tools": {"ping": {"description": "Ping."}}}, ["no-schema"]),
        (
            PING | {"inputSchema": {"$schema": "https://json-schema.org/draft/2020-12/schema"}},
            ["no-schema"],
        ),
        ({"tools": [PING, ACT]}, []),
        ([{"type": "function", "function": PING}], []),
        ({"tools": [{"functionDeclarations": [PING]}]}, []),
        (PING | {"parameters": []}, []),
        ([PING | {"arguments": []}], []),
        ([PING | {"args": {}, "annotations": {}}], []),
        ({"ping": {"description": "Ping.", "inputs": []}}, []),
        (PING | {"params": None}, []),
        ({"functions": [PING]}, []),
        ({"messages": [], "temperature": 0, "functions": [PING]}, []),
        (MANIFEST | {"functions": [PING]}, ["no-schema"]),
        ({"plugin": {"spec": "api.yaml", "functions": [PING]}}, ["no-schema"]),
        (tool("ping") | {"$schema": "tool.json", "schemaVersion": "2"}, []),
    ],
)
def test_a_missing_schema_is_remarked_unless_it_means_no_arguments(build, write, document, codes):
    built = build(write("t.json", document))
    assert (built.codes, built.runs({}, "ping")) == (codes, True)


@pytest.mark.parametrize(
    ("document", "names"),
    [
        ({"tools": {"doAct": ACT, "doPing": PING}}, ["act", "ping"]),
        (
            {"read_tools": [ACT], "otherTools": [PING], "buildTools": [{"name": "cc"}]},
            ["act", "ping"],
        ),
        ({"getSchema": {"name": "get_schema", "schema": SCHEMA}, "go": ACT}, ["get_schema", "act"]),
        ({"tools": {"get_schema": SCHEMA, "query": SCHEMA}}, ["get_schema", "query"]),
        ({"resources": tool("resources"), "act": ACT}, ["resources", "act"]),
        ({"id": "case_1", "function": [PING]}, ["ping"]),
    ],
)
def test_no_tool_is_lost_to_its_key_or_for_want_of_arguments(document, names):
    assert found(document) == (names, [])


@pytest.mark.parametrize(
    "hidden",
    [{"spec": {"inputSchema": SCHEMA}}, {"request": {"body": SCHEMA}}, {"options": [CITY]}],
)
def test_arguments_further_down_are_not_lost_in_silence(build, hidden):
    assert build({"tools": [ACT, PING | hidden]}).codes == ["passed-over"]


NIGHTS = {"name": "nights", "type": "integer"}


@pytest.mark.parametrize(
    "layout",
    [
        {"arguments": [CITY, NIGHTS | {"optional": True}]},
        {"parameters": [CITY | {"required": True}, NIGHTS]},
        {"parameters": [CITY | {"isRequired": True}, NIGHTS]},
        {"args": [{"name": "city", "required": True, "desc": "Where.", "schema": STRING}, NIGHTS]},
        {
            "inputs": {
                "city": STRING | {"description": "Where.", "required": True},
                "nights": INTEGER,
            }
        },
        {
            "inputSchema": {"city": STRING | {"desc": "Where."}, "nights": INTEGER},
            "required": ["city"],
        },
        {"params": obj(["city"], city=STRING | {"description": "Where."}, nights=INTEGER)},
        {"inputSchema": obj(), "arguments": [CITY, NIGHTS | {"optional": True}]},
    ],
)
def test_every_layout_of_arguments_gives_the_same_tool(project, layout):
    schema = obj(["city"], city=STRING | {"description": "Where."}, nights=INTEGER)
    package = generate_package({"name": "act", "description": "Act.", **layout})
    assert package.files == generate_package(tool("act", schema)).files
    assert [each.code for each in package.problems] == ["repaired-layout"]


def test_the_file_shows_whether_an_unmarked_argument_is_required(cli, build, write):
    plain = {"name": "act", "arguments": [CITY]}
    marked = {"name": "other", "arguments": [NIGHTS | {"required": True}]}
    assert not build(write("t.json", [plain])).runs({})
    cli("generate", "t.json", "--out", "out")
    assert build(write("t.json", [plain, marked])).runs({}, "act")
    assert "act.py" in cli("generate", "t.json", "--out", "out", "--check").stdout


@pytest.mark.parametrize("name", ["properties", "type", "items", "description", "required", "name"])
def test_an_argument_in_a_map_may_be_named_like_a_keyword(build, name):
    built = build(tool("act", {name: INTEGER}))
    assert (built.runs({name: 1}), built.runs({name: "1"})) == (True, False)


def test_arguments_beside_a_schema_that_lacks_them(build):
    assert build(ACT | {"arguments": [CITY]}).codes == []
    assert build(ACT | {"arguments": [CITY, NIGHTS]}).codes == ["passed-over"]


def test_definitions_beside_the_tools(cli, build, write):
    own = obj(stay={"$ref": "#/definitions/Stay"}, note={"$ref": "#/$defs/Day"})
    shared = {"Stay": obj(day={"$ref": "#/$defs/Day"}, next={"$ref": "#/definitions/Stay"})}
    document = {"tools": [tool("act", own | {"$defs": {"Day": STRING}})], "definitions": shared}
    built = build(write("t.json", document | {"$defs": {"Day": INTEGER}}))
    assert built.runs({"stay": {"next": {"day": 1}}, "note": "a"})
    assert not built.runs({"stay": {"next": {"day": "a"}}})
    cli("generate", "t.json", "--out", "out")
    write("t.json", document | {"$defs": {"Day": {"type": "boolean"}}})
    assert cli("generate", "t.json", "--out", "out", "--check").exit_code == 1


@pytest.mark.parametrize(
    "broken",
    [
        {"outputSchema": obj(a={"$ref": "#/nowhere"})},
        {"outputSchema": obj(a={"$ref": "nowhere.json"})},
        {"outputSchema": {"type": "thing"}},
        {"outputSchema": "text"},
        {"outputSchema": STRING, "output_schema": INTEGER},
    ],
)
def test_a_broken_output_schema_costs_only_its_result_type(build, broken):
    built = build(ACT | broken)
    assert (built.codes, built.module().DEFINITION.output_schema) == (["untyped-result"], None)


def test_empty_lists_for_empty_objects(build):
    built = build(tool("act", obj(a=[], b={"properties": [], "required": {}}), annotations=[]))
    assert set(built.codes) == {"repaired-keyword"}
    assert built.runs({"a": 1, "b": {}})


def test_descriptions_and_hints_under_other_spellings(build):
    hints = {"read_only_hint": True, "idempotent_hint": True, "idempotentHint": False}
    spec = build(
        {"name": "act", "modelDescription": "Act.", "inputSchema": {}, "annotations": hints}
    ).tool.spec
    assert (spec.definition.description, spec.read_only) == ("Act.", True)
    assert spec.definition.annotations["idempotentHint"] is False


@pytest.mark.parametrize(("seen_by", "codes"), [(["app"], ["app-only"]), (["app", "model"], [])])
def test_a_tool_for_the_servers_own_app(build, seen_by, codes):
    assert build(ACT | {"_meta": {"ui": {"visibility": seen_by}}}).codes == codes


@pytest.mark.parametrize(
    ("execution", "codes"),
    [
        ({"taskSupport": "required"}, ["task-only"]),
        ({"task_support": "required"}, ["task-only"]),
        ({"taskSupport": "optional"}, []),
        ("required", []),
    ],
)
def test_a_tool_that_runs_only_as_a_task(build, execution, codes):
    assert build(ACT | {"execution": execution}).codes == codes


KEYS = """
    agent config data result spec model server items properties params input schema settings meta
    extension content definitions parameters value
""".split()
UNRELATED = [
    *(None, 2, "text", True, [], {}, ["a", "b"], PING, [PING, PING], MANIFEST, SCHEMA, STRING),
    {"description": "About."},
    {"temperature": 0.2},
    {"city": STRING, "nights": INTEGER},
    {"tools": {"listChanged": True}},
    {"desk": {"command": "desk", "description": "A server."}},
    [{"role": "user", "content": "Hello."}],
    [PING | {"arguments": [{"name": "city", "required": True}]}],
]


def random_catalog(rng):
    names = rng.sample(["act", "name", "tools", "schema", "other", "type"], rng.randint(1, 3))
    key = rng.choice(["inputSchema", "input_schema", "parameters"])
    tools = [{"name": name, "description": "Act.", key: SCHEMA} for name in names]
    forms = [
        tools,
        {"tools": tools},
        {"tools": [{"type": "function", "function": each} for each in tools]},
        {"tools": [{"functionDeclarations": tools}]},
        {"tools": {each["name"]: {"description": "Act.", key: SCHEMA} for each in tools}},
    ]
    return rng.choice(forms), names


def wrapped(rng, value):
    keys = rng.sample([*KEYS, "name", "description", "type", "version"], rng.randint(0, 4))
    siblings = {key: rng.choice(["desk", *UNRELATED] if key in KEYS else ["desk"]) for key in keys}
    if isinstance(value, dict) and rng.random() < 0.3:
        return siblings | value
    envelope = siblings | {rng.choice(KEYS): value}
    return [envelope] if rng.random() < 0.2 else envelope


def test_any_envelope_gives_the_same_tools_or_a_message():
    rng, same = random.Random(SEED), 0
    for _ in range(3000):
        document, names = random_catalog(rng)
        for _ in range(rng.randint(1, 3)):
            document = wrapped(rng, document)
        tools, codes = found(document)
        same += tools == names
        if tools != names:
            assert "bad-tool" in codes or (not tools and codes), document
    assert same > 2800
