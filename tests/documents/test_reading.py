"""Files, as people really save them, and the envelopes that tools come in."""

import json

import pytest
from toolmint.codegen import generate_package

from support import INTEGER, STRING, obj, tool

SCHEMA = obj(["city"], city=STRING | {"description": "Zürich, say."})
ACT = tool("act", SCHEMA)
TEXT = json.dumps({"tools": [ACT]}, indent=2, ensure_ascii=False)
YAML = """\
# A comment.
tools:
  - name: act
    description: Act.
    inputSchema:
      type: object
      properties:
        city: {type: string, description: "Zürich, say."}
      required: [city]
"""
FUNCTION = {"name": "act", "description": "Act.", "parameters": SCHEMA}


@pytest.fixture
def clean(project):
    return generate_package(ACT).files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"), [("t.json", TEXT), ("t.YML", YAML), ("t.jsonl", f"\n{json.dumps(ACT)}\n\n")]
)
def test_encodings_and_line_endings_give_the_same_package(
    write, clean, name, text, newline, encoding
):
    path = write(name, text.replace("\n", newline).encode(encoding))
    assert generate_package(path).files == clean


@pytest.mark.parametrize(
    "document",
    [
        [ACT],
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [ACT]}},
        {
            "model": "m",
            "messages": [{"role": "user"}],
            "tools": [{"type": "function", "function": FUNCTION}],
        },
        {"functions": [FUNCTION]},
        [{"type": "function", "strict": True, **FUNCTION}],
        [{"type": "namespace", "name": "all", "description": "All.", "tools": [FUNCTION]}],
        [{"type": "custom", "name": "act", "description": "Act.", "input_schema": SCHEMA}],
        {"tools": [{"functionDeclarations": [FUNCTION]}]},
        {
            "function_declarations": [
                FUNCTION | {"parameters": None, "parameters_json_schema": SCHEMA}
            ]
        },
        {"toolConfig": {"tools": [{"toolSpec": ACT | {"inputSchema": {"json": SCHEMA}}}]}},
        {"act": ACT},
        {"tools": {"act": {"description": "Act.", "parameters": SCHEMA}}},
        {"weather_server": [ACT], "version": 2},
        {"name": "a server", "description": "Serves.", "tools": [ACT]},
        {"name": "act", "description": "Act.", "schema": SCHEMA},
        [ACT, ACT],
        {"tools": [{"functionDeclarations": [FUNCTION]}], "toolConfig": {"mode": {"a": "AUTO"}}},
        {"name": "a server", "version": "1", "capabilities": {"tools": [ACT]}},
        {
            "type": "json_schema",
            "json_schema": {"name": "act", "description": "Act.", "schema": SCHEMA},
        },
    ],
)
def test_every_envelope_gives_the_same_package(write, clean, document):
    assert generate_package(write("t.json", document)).files == clean


@pytest.mark.parametrize("name", ["name", "schema", "tools", "result", "properties", "file_search"])
@pytest.mark.parametrize("other", [{"parameters": SCHEMA}, {"description": "Ping."}, {}])
def test_a_map_may_hold_a_tool_named_like_an_envelope_key(build, name, other):
    entry = {"description": "Act.", "parameters": SCHEMA}
    assert build({name: entry, "other": other}).tools.keys() == {name, "other"}


def test_a_bare_schema_is_named_by_its_title_or_its_file(build, write):
    write("s/get_time.schema.json", SCHEMA | {"description": "Tell the time."})
    write("s/other.yaml", "title: Book a room\ntype: object\n")
    built = build("s")
    assert {each.name for each in built.tools.values()} == {"get_time", "Book_a_room"}
    assert built.tools["get_time"].description == "Tell the time."
    assert not built.runs({}, "get_time")


def test_a_tool_with_no_schema_takes_no_arguments(build):
    built = build({"tools": [{"name": "ping", "description": "Ping.", "parameters": None}]})
    assert built.runs({})


def test_folders_and_globs(build, write):
    write("s/a.json", tool("a"))
    write("s/deep/b.yaml", "name: b\ninputSchema: {}\n---\nname: c\ninputSchema: {}\n")
    write("s/deep/d.jsonl", f"{json.dumps(tool('d'))}\n{json.dumps(tool('e'))}\n")
    write("s/notes.md", "not a source")
    write("s/.vscode/settings.json", "{ // not a source")
    assert build("s").tools.keys() == set("abcde")
    assert build(["s/**/*.yaml", "s/a.json", "s/*.json"]).tools.keys() == set("abc")


def test_yaml_is_read_as_version_1_2(build, write):
    text = """\
        name: act
        inputSchema:
          properties:
            on: &choice {enum: [on, no, 2024-01-31, 1_000, 12:30, 0o17, 010, 1e3, True, ~, =]}
            200: {<<: *choice, description: Merged.}
    """
    properties = build(write("t.yaml", text.rstrip())).tool.args
    values = ["on", "no", "2024-01-31", "1_000", "12:30", 15, 10, 1000.0, True, None, "="]
    assert properties == {"on": {"enum": values}, "200": {"enum": values, "description": "Merged."}}


def test_output_schemas_and_annotations_are_kept(build):
    entry = tool(title="Act now", annotations={"readOnlyHint": True}, output_schema=obj(n=INTEGER))
    definition = build(entry).module().DEFINITION
    assert definition.annotations == {"title": "Act now", "readOnlyHint": True}
    assert definition.output_schema.to_dict() == obj(n=INTEGER)


def test_provider_built_ins_are_skipped_with_a_notice(cli, write):
    built_ins = [
        {"type": "web_search_20250305", "name": "web_search"},
        {"type": "file_search", "vector_store_ids": ["a"]},
        {"type": "custom", "name": "run_code", "format": {"type": "text"}},
        {"googleSearch": {}},
        {"cachePoint": {"type": "default"}},
    ]
    write("t.json", [*built_ins, ACT])
    result = cli("generate", "t.json", "--out", "out", "--strict", "--verbose")
    assert (result.exit_code, result.stderr.count("notice[skipped]")) == (0, 5)
    assert "1 tool," in result.stdout


def test_one_page_of_a_list_gets_a_warning(build):
    assert build({"tools": [ACT], "nextCursor": "2"}).codes == ["partial-list"]
    assert build({"tools": [ACT], "nextCursor": None}).codes == []
