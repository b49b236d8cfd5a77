"""Odd input gets the right result, or a message and exit status 2."""

import json
import sys

import pytest
from toolmint.integrations.sql import SqlStore

from raw_server import command
from support import STRING, obj, tool


def description(schema):
    body = {"content": {"application/json": {"schema": schema}}}
    post = {"operationId": "act", "requestBody": body, "responses": {}}
    return {"openapi": "3.1.0", "paths": {"/act": {"post": post}}}


def tool_list(schema):
    return [tool("act", obj(body=schema))]


@pytest.fixture
def loop(project):
    (project / "loop.json").symlink_to("loop.json")


@pytest.mark.parametrize("source", [description, tool_list])
@pytest.mark.parametrize("named", ["in/source.json", "in"])
@pytest.mark.parametrize("target", ["loop.json", "loop.json/a.json", "loop.json/../out.json"])
def test_a_reference_through_a_link_that_loops(cli, write, project, loop, source, named, target):
    (project / "out.json").symlink_to(write("../outside.json", STRING))
    write("in/source.json", source({"$ref": f"../{target}"}))
    result = cli("generate", named, "--out", "made")
    assert result.exit_code == 2 and "error[bad-reference]" in result.output


@pytest.mark.parametrize("source", [description, tool_list])
@pytest.mark.parametrize("contents", ["7", "null", '"text"', "[1]"])
@pytest.mark.parametrize("fragment", ["", "#name", "#/name"])
def test_a_reference_into_a_file_that_is_no_schema(cli, write, source, contents, fragment):
    write("other.json", contents)
    write("source.json", source({"$ref": f"other.json{fragment}"}))
    result = cli("generate", "source.json", "--out", "made")
    assert result.exit_code == 2 and "error[bad-" in result.output


@pytest.mark.parametrize(
    "line",
    [
        "generate loop.json --out made",
        "generate tools.json --out loop.json",
        "generate tools.json --out loop.json/made",
        "generate tools.json --out made --recording loop.json",
        "lint loop.json",
        "list loop.json",
        "diff tools.json loop.json",
        "init tools.json --out loop.json",
        "pull --config loop.json --out new.json",
    ],
)
def test_a_path_that_loops(cli, write, loop, line):
    write("tools.json", [tool()])
    assert cli(*line.split()).exit_code == 2


@pytest.mark.parametrize("setting", ['output = "a\\u0000"', 'output = "loop.json"'])
def test_an_output_that_cannot_be_a_folder(cli, write, loop, setting):
    write("tools.json", [tool()])
    write("pyproject.toml", f'[[tool.toolmint.packages]]\nsources = ["tools.json"]\n{setting}')
    assert cli("generate").exit_code == 2


@pytest.mark.parametrize("name", ["source.json", "source.yaml"])
@pytest.mark.parametrize("source", [description, tool_list])
def test_a_number_past_the_largest_float(build, write, source, name):
    price = {"type": "number", "minimum": "-HUGE", "maximum": "HUGE", "default": "HUGE"}
    count = {"type": "integer", "exclusiveMaximum": "HUGE"}
    text = json.dumps(source(obj(price=price, count=count, note=STRING | {"maxLength": "HUGE"})))
    built = build(write(name, text.replace('"HUGE"', "1.8E+308").replace('"-HUGE"', "-1e999")))
    for value in (sys.float_info.max, -sys.float_info.max):
        assert built.runs({"body": {"price": value, "count": 3, "note": "a"}})


def test_a_pulled_bound_past_the_largest_float(cli, build, project):
    server = command(tools=[tool("act", obj(price={"type": "number", "maximum": 1e999}))])
    assert cli("pull", "--out", "tools.json", "--", *server).exit_code == 0
    assert build(project / "tools.json").runs({"price": sys.float_info.max})


@pytest.mark.parametrize(
    ("since", "status"),
    [("0001-01-01T00:00+01:00", 2), ("9999-12-31T23:59-01:00", 2), ("0001-01-01", 0)],
)
def test_a_time_at_the_end_of_the_calendar(cli, project, since, status):
    with SqlStore(project / "store.db") as store:
        store.open_records("claims")
    assert cli("ledger", "--store", "store.db", "--since", since).exit_code == status
