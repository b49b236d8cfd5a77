import json

import pytest

from support import INTEGER, STRING, obj, ref, tool

PACKAGE = '[[tool.toolmint.packages]]\nsources = ["t.json"]\noutput = "out"\n'


def nested(levels):
    return obj(v=nested(levels - 1)) if levels else STRING


@pytest.fixture
def lint(cli, write):
    def lint(tools, *options):
        write("t.json", tools)
        result = cli("lint", "t.json", "--format", "json", *options)
        findings = json.loads(result.stdout)["findings"]
        assert result.exit_code == any(each["severity"] == "error" for each in findings)
        return [(each["code"], each["pointer"].removeprefix("/inputSchema")) for each in findings]

    return lint


@pytest.mark.parametrize(
    ("provider", "schema", "code", "place"),
    [
        ("openai-strict", nested(11), "too-deep", "/properties/v" * 10),
        (
            "openai-strict",
            obj(v={"enum": list(range(1001))}),
            "too-many-enum-values",
            "/properties/v",
        ),
        (
            "openai-strict",
            obj(v={"enum": [f"{n:060}" for n in range(251)]}),
            "too-many-enum-values",
            "/properties/v",
        ),
        (
            "openai-strict",
            obj(**{f"p{n}": INTEGER for n in range(5001)}),
            "too-many-properties",
            "",
        ),
        ("openai-strict", obj(**{"p" * 120_001: INTEGER}), "too-many-properties", ""),
        ("openai-strict", obj(v=STRING) | {"additionalProperties": True}, "closed-object", ""),
        ("openai-strict", obj(v={"type": "object"}), "carried-as-text", "/properties/v"),
        ("gemini", obj(v=INTEGER | {"minimum": 1}), "rule-in-words", "/properties/v"),
        ("openai", obj(v=STRING | {"pattern": r"\p{L}"}), "rule-in-words", "/properties/v"),
        ("anthropic", obj(**{"$top": INTEGER}), "renamed-key", ""),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_a_provider_refuses_or_loses(lint, provider, schema, code, place):
    entry, ignore = tool("act", schema), ["--ignore", "large-schema"]
    assert lint(entry, "--provider", provider, *ignore) == [(code, place)]
    assert lint(entry, *ignore) == []


def test_a_tool_at_the_limits_passes(lint):
    schema = obj(["kind"], v=nested(9), kind={"enum": list(range(1000))})
    assert lint(tool("act", schema), "--provider", "openai-strict") == []


@pytest.mark.parametrize(
    ("count", "provider", "found"), [(128, "openai", 0), (129, "openai", 1), (129, "gemini", 0)]
)
def test_too_many_tools(lint, count, provider, found):
    tools = [tool(f"t{n}") for n in range(count)]
    assert lint(tools, "--provider", provider) == [("too-many-tools", "")] * found


@pytest.mark.parametrize(
    ("entry", "found"),
    [
        (
            tool("act", {"anyOf": [obj(a=STRING), obj(b=STRING)]}, description=" "),
            [("no-description", "")],
        ),
        (tool("act", obj(v={"type": "array"})), [("array-without-items", "/properties/v")]),
        (tool("act", obj(["w"], v=STRING)), [("undeclared-required", "")]),
        (
            tool("act", obj(v=ref("a")) | {"$defs": {"a": obj(["w"])}}),
            [("undeclared-required", "/$defs/a")],
        ),
        (tool("act", obj(a=STRING) | {"oneOf": [{"required": ["a"]}]}), []),
        (tool("act", obj(v=INTEGER | {"default": "1"})), [("bad-default", "/properties/v")]),
        (tool("act", obj(v={"type": "int"})), [("repaired-type", "/properties/v/type")]),
    ],
)
def test_what_is_hard_to_use(lint, entry, found):
    assert lint(entry) == found


def test_size_is_counted_after_inlining(cli, write):
    schema = obj(**{f"p{n}": ref("a") for n in range(10)})
    write("t.json", tool("act", schema | {"$defs": {"a": STRING | {"description": "x" * 4000}}}))
    assert "it takes about 10,1" in cli("lint", "t.json").stdout
    assert cli("lint", "t.json", "--strict").exit_code == 1


def test_configured_packages_and_silencing_per_tool(cli, write):
    write("t.json", [tool(name, nested(11)) for name in ("a.one", "b")])
    write(
        "pyproject.toml", PACKAGE + 'providers = ["openai-strict"]\nlint-ignore = ["a.*:too-deep"]'
    )
    result = cli("lint", "--format", "github")
    assert result.exit_code == 1
    assert [line.partition("::tool ")[2][:2] for line in result.stdout.splitlines()] == ["b:", ""]
    assert cli("lint", "--ignore", "b:too-*").stdout == "no findings\n"


@pytest.mark.parametrize(
    ("setting", "tools", "cause"),
    [
        ('providers = ["claude"]', [tool()], "unknown provider 'claude'"),
        ('lint-ignore = ["act"]', [tool()], "names no rule"),
        ("", [tool("act", {"type": "thing"})], "bad-schema"),
    ],
)
def test_bad_input_is_not_a_finding(cli, write, setting, tools, cause):
    write("t.json", tools)
    write("pyproject.toml", PACKAGE + setting)
    result = cli("lint")
    assert result.exit_code == 2 and cause in result.stderr


def test_a_rule_that_is_no_longer_reported_may_still_be_ignored(cli, write):
    write("t.json", tool("act", obj(v={"type": ["string", "null"]})))
    ran = cli("lint", "t.json", "--provider", "openai-strict", "--ignore", "cannot-leave-out")
    assert (ran.exit_code, ran.stdout) == (0, "no findings\n")


@pytest.mark.parametrize(
    ("length", "provider", "found"),
    [(1024, "openai", 0), (1025, "openai", 1), (1025, "openai-strict", 1), (1025, "anthropic", 0)],
)
def test_a_long_description(lint, length, provider, found):
    entry = tool(description="x" * length)
    assert lint(entry, "--provider", provider, "--strict") == [("long-description", "")] * found


def test_a_bound_argument_is_not_checked(lint, cli):
    entry = tool("act", obj(v={"type": "array"}))
    assert lint(entry) and not lint(entry, "--bind", "act:v")
    assert cli("lint", "t.json", "--bind", "w").exit_code == 2
    assert "--bind needs SOURCES" in cli("lint", "--bind", "v").stderr


@pytest.fixture
def together(cli, write):
    def together(packages, *options):
        config = ""
        for name, (tools, settings) in packages.items():
            write(f"{name}.json", [tool(each) for each in tools])
            config += PACKAGE.replace("t.json", f"{name}.json").replace('"out"', f'"{name}_tools"')
            config += f"{settings}\n"
        write("pyproject.toml", config)
        result = cli("lint", "--strict", "--format", "json", *options)
        assert result.exit_code == 0  # The packages may well serve different models.
        return [(each["code"], each["message"]) for each in json.loads(result.stdout)["findings"]]

    return together


@pytest.mark.parametrize(
    ("count", "second", "options", "is_found"),
    [
        (65, 'providers = ["openai"]', [], True),
        (64, 'providers = ["openai"]', [], False),
        (65, 'providers = ["openai-strict"]', [], True),
        (65, 'providers = ["gemini"]', [], False),
        (65, "", ["--provider", "openai"], True),
        (65, 'providers = ["openai"]\nexclude = ["b0"]', [], False),
        (65, 'providers = ["openai"]\nlint-ignore = ["too-many-tools"]', [], False),
    ],
)
def test_tools_are_counted_together(together, count, second, options, is_found):
    first = [f"a{n}" for n in range(64)], 'providers = ["openai"]'
    found = together({"a": first, "b": ([f"b{n}" for n in range(count)], second)}, *options)
    message = "openai: 129 tools together (64 in a_tools, 65 in b_tools), but a request takes 128"
    assert found == [("too-many-tools", message)] * is_found


@pytest.mark.parametrize(
    ("name", "settings", "is_found"),
    [
        ("x_book", "", True),
        ("x.book", "", True),
        ("book", 'prefix = "x_"', True),
        ("other", 'renames = { other = "x_book" }', True),
        ("x_book", 'prefix = "train_"', False),
        ("x_book", 'lint-ignore = ["x_book:name-collision"]', False),
    ],
)
def test_names_collide_as_a_model_sees_them(together, name, settings, is_found):
    found = together({"a": (["x_book"], ""), "b": ([name], settings)})
    message = 'a_tools and b_tools each show a model the name "x_book"'
    assert found == [("name-collision", message)] * is_found
