"""Bad input: exit 2, every problem at once, and nothing lost."""

import json

import pytest
from toolmint._documents import limits

from support import DRAFTS, STRING, obj, ref, tool


def field(schema, draft=None):
    return tool("act", obj(v=schema) | ({"$schema": DRAFTS[draft]} if draft else {}))


def nested(levels):
    return '{"name": "act", "inputSchema": ' + '{"not": ' * levels + "{}" + "}" * (levels + 1)


CHAIN = {f"d{n}": ref(f"d{n + 1}") for n in range(2000)} | {"d2000": STRING}
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))

JSON_CASES = [
    ("```json\n{}\n```", "bad-syntax", 'near "```json"'),
    ('{"tools": [\n  {"name": "a",}]}', "bad-syntax", "line 2"),
    ('{"name": "a", "inputSchema": {"maximum": NaN}}', "bad-syntax", "/inputSchema/maximum"),
    ('{"name": "a", "description": "\\ud83d"}', "bad-syntax", "surrogate"),
    ('{"name": "a", "inputSchema": {"type": "object", "type": "x"}}', "duplicate-key", '"type"'),
    ('{"name": "caf\xe9"}'.encode("latin-1"), "unreadable", "UTF-8"),
    ("", "no-tools", "no tools"),
    ({"tools": []}, "no-tools", "no tools"),
    ({"tools": [{"type": "web_search"}]}, "no-tools", "no tools"),
    ({"colour": "red"}, "bad-tool", "colour"),
    ([tool(), "act"], "bad-tool", "/1"),
    ([tool(), {"description": "Nameless.", "inputSchema": {}}], "bad-tool", "no name"),
    ({"jsonrpc": "2.0", "error": {"message": "Unauthorised"}}, "bad-tool", "Unauthorised"),
    (tool(description=5), "bad-tool", "/description"),
    (tool(parameters=obj(other=STRING)), "bad-tool", "different schemas"),
    ([tool(), tool(description="Other.")], "duplicate-tool", "tool act"),
    ([field({"const": 1}), field({"const": True})], "duplicate-tool", "tool act"),
    ({"name": "act", "arguments": ["a", "b"]}, "lost-arguments", "arguments"),
    ({"name": "act", "args": [{"name": "a"}, {"name": "a"}]}, "lost-arguments", "args"),
    ({"name": "act", "params": obj(a=STRING), "input": obj(b=STRING)}, "lost-arguments", "input"),
    (
        tool("act", {"a": STRING}, optional_params={"b": STRING}),
        "lost-arguments",
        "optional_params",
    ),
    ({"name": "act", "schema_file": "act.json"}, "lost-arguments", "schema_file"),
    ({"name": "act", "args": [{"name": "a", "type": "date"}]}, "bad-schema", "/args/0/type"),
    (tool("agent", obj(q=STRING), tools=[tool()]), "bad-tool", 'also holds the tools "act"'),
    ({"name": "act", "takes": obj(a=STRING)}, "lost-arguments", "takes"),
    ({"name": "act", **obj(a=STRING)}, "lost-arguments", "properties"),
    (tool("act", {"city": "Its name."}), "lost-arguments", "city"),
    (tool("act", {"jsonSchema": obj(a=STRING)}), "lost-arguments", "jsonSchema"),
    (tool("act", {"type": "object", "city": "string"}), "lost-arguments", "city"),
    (tool("act", {"type": "object", "propreties": {"a": STRING}}), "lost-arguments", "propreties"),
    (tool("act", {"title": "string", "description": "string"}), "lost-arguments", "title"),
    (tool("act", {"type": "object", "params": [{"name": "a"}]}), "lost-arguments", "params"),
    (tool("act", {"type": "object", "propertes": {"a": {}}}), "lost-arguments", "propertes"),
    (tool("act", {"_def": {"typeName": "ZodObject"}}), "lost-arguments", "_def"),
    (
        tool("act", {"type": "object", "description": STRING}),
        "bad-schema",
        "/inputSchema/description",
    ),
    (tool("act", ["a"]), "bad-schema", "must be an object"),
    (tool("act", json.dumps(obj())), "bad-schema", "must be an object"),
    (tool("act", STRING), "bad-schema", "does not accept an object"),
    (
        tool("act", obj(a=STRING, required=()) | {"properties": {"required": ["a"]}}),
        "bad-schema",
        "/required",
    ),
    (tool("act", {"$schema": "http://json-schema.org/draft-03/schema#"}), "bad-schema", "draft 3"),
    (field("string"), "bad-schema", "/inputSchema/properties/v"),
    (field({"type": "date"}), "bad-schema", '"date" is not a type'),
    (field({"type": None}), "bad-schema", "null is not a type"),
    (field({"type": []}), "bad-schema", "[] is not a type"),
    (field({"minimum": "five"}), "bad-schema", "minimum must be a number"),
    (field({"enum": "a"}), "bad-schema", "enum must be a list"),
    (field({"anyOf": []}), "bad-schema", "non-empty"),
    (field({"dependencies": {"a": [1]}}), "bad-schema", "dependencies/a"),
    (field({"items": [STRING]}, 2020), "bad-schema", "items must be a schema"),
    (field({"minimum": 0, "exclusiveMinimum": True}, 7), "bad-schema", "must be a number"),
    (field(ref("absent")), "bad-reference", "#/$defs/absent"),
    (field({"$ref": "#absent"}), "bad-reference", "leads nowhere"),
    (field({"$ref": "#/type"}), "bad-reference", "not to a schema"),
    (field({"$ref": "#/properties/v"}), "bad-reference", "circular"),
    (field({"$ref": "absent.json"}), "bad-reference", "absent.json"),
    (field({"$ref": "http://["}), "bad-reference", "leads nowhere"),
    ([tool("a", {"$defs": {"x": {}}}), tool("b", obj(v=ref("x")))], "bad-reference", "tool b"),
    (nested(limits.MAX_FILE_DEPTH), "over-limit", "100 levels"),
    (nested(200_000), "over-limit", "100 levels"),
    (tool(description="x" * limits.MAX_TOOL_BYTES), "over-limit", "1,000,000 bytes"),
    (tool("act", obj(v=ref("d0")) | {"$defs": CHAIN}), "over-limit", "128 references"),
    ('{"name": "a", "n": ' + "9" * 5000 + "}", "over-limit", "digits"),
]
YAML_CASES = [
    ("name: a\n  inputSchema: [", "bad-syntax", "line 2"),
    ("tools:\n  - name:\xa0a\n    schema: {}", "bad-syntax", "line 3"),
    ("name: a\nname: b\n", "duplicate-key", '"name"'),
    ("name: !!python/object/apply:os.getcwd []", "bad-syntax", "python/object"),
    ("name: a\ninputSchema: {maximum: .inf}", "bad-syntax", "line 2"),
    ("name: a\x00", "bad-syntax", "invalid YAML"),
    ("&loop [*loop]", "over-limit", "100 levels"),
    ("[" * 100_000, "over-limit", "100 levels"),
    (LAUGHS, "over-limit", "aliases"),
    ("#" * (limits.MAX_YAML_BYTES + 1), "over-limit", "50,000,000 bytes"),
]
CASES = [("t.json", *case) for case in JSON_CASES] + [("t.yaml", *case) for case in YAML_CASES]


@pytest.mark.parametrize(
    ("name", "contents", "code", "cause"), CASES, ids=[f"{c[2]}: {c[3]}" for c in CASES]
)
def test_refused_with_the_cause(cli, write, project, name, contents, code, cause):
    write(name, contents)
    result = cli("generate", name, "--out", "out")
    assert result.exit_code == 2
    assert f"error[{code}] {name}" in result.stderr
    assert cause in result.stderr
    assert not (project / "out").exists()


def test_every_problem_is_reported_at_once_and_the_output_stays(cli, write, project):
    write("s/a.json", tool("a"))
    cli("generate", "s", "--out", "out")
    before = {path: path.read_bytes() for path in (project / "out").iterdir()}
    write("s/a.json", [tool("a", obj(x={"type": "thing"}, y=ref("y"))), tool("fine")])
    write("s/b.json", "{")
    result = cli("generate", "s", "nowhere.json", "--out", "out")
    assert result.exit_code == 2
    assert result.stderr.splitlines() == [
        "error[unreadable] nowhere.json: no such file",
        "  Check the path.",
        "error[bad-syntax] s/b.json: invalid JSON at line 1, column 2, "
        'near "{": '
        "Expecting property name enclosed in double quotes",
        "  Fix the syntax; JSON has no comments, single quotes or trailing commas.",
        'error[bad-schema] s/a.json: tool a: /inputSchema/properties/x/type: "thing" is not a type',
        "  Use one of string, integer, number, boolean, array, object, null, as quoted text.",
        "error[bad-reference] s/a.json: tool a: /inputSchema/properties/y/$ref: "
        '$ref "#/$defs/y" leads nowhere',
        "  Define it in the schema or beside the tools, or correct the reference.",
        "4 errors.",
    ]
    assert {path: path.read_bytes() for path in (project / "out").iterdir()} == before


def test_a_file_past_the_limit_is_refused_unread(cli, write):
    with write("t.json", "").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    assert "over 100,000,000 bytes" in cli("generate", "t.json", "--out", "out").stderr


def test_schema_text_cannot_command_a_terminal_or_a_ci_runner(cli, write):
    write("t.json", tool("a\x1b[2J\n::error::b ##[error]c", obj(v={"type": "thing"})))
    said = cli("generate", "t.json", "--out", "out").stderr
    assert r"a\x1b[2J\n::error::b \x23#[error]c" in said
    write("t.json", tool("act", obj(v={"description": "::warning::one"})))
    cli("generate", "t.json", "--out", "out")
    write("t.json", tool("act", obj(v={"description": "First.\n::warning::two"})))
    diff = cli("generate", "t.json", "--out", "out", "--check").stdout
    assert r"+    \x3a:warning::two" in diff
