"""`--help`, `--package`, `list --json` and `show`."""

import json
import shlex

import click
import pytest
from click.testing import CliRunner
from langchain_core.utils.function_calling import convert_to_openai_function
from toolmint._views.providers.rules import RULES
from toolmint.cli import main

from shop_tools import Toolkit
from support import ROOT, STRING, Recorder, obj, tool

SHOP = str(ROOT / "schemas" / "shop.json")


def commands(command=main, path=()):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))


@pytest.fixture
def two_packages(write):
    write("a.json", [tool("files/readAll", obj(["path"], path=STRING, user=STRING, mode=STRING))])
    write("b.json", [tool("files/readAll"), tool("other")])
    entry = "[[tool.toolmint.packages]]\nsources = ['{}.json']\noutput = '{}'\n"
    write(
        "pyproject.toml", entry.format("b", "b") + entry.format("a", "src/a") + "bound = ['user']"
    )


@pytest.mark.parametrize("path", dict(commands()), ids=" ".join)
def test_help_is_whole_and_has_an_example_that_parses(path):
    text = CliRunner().invoke(main, [*path, "--help"], terminal_width=50).stdout
    assert "-h, --help" in text
    assert not [line for line in text.partition("Commands:")[2].split("\n") if "..." in line]
    examples = [shlex.split(line)[1:] for line in text.split("\n") if "    toolmint " in line]
    assert examples
    for words in examples:
        assert words[: len(path)] == [*path]
        own, command = max(each for each in commands() if [*each[0]] == words[: len(each[0])])
        # click keeps a command's first help option, which takes its names from the parent.
        parent = click.Context(main, **main.context_settings)
        command.make_context("toolmint", words[len(own) :], parent)


@pytest.mark.parametrize("name", ["a", "src/a", "./src/a/"])
def test_one_package_is_generated_alone(two_packages, cli, write, project, name):
    write("b.json", "broken")
    assert cli("generate", "--package", name).stdout == "src/a: 1 tool, 3 files written\n"
    assert not (project / "b").exists()


def test_an_unknown_or_ambiguous_package_is_refused(two_packages, cli, project):
    file = project / "pyproject.toml"
    file.write_text(file.read_text().replace("output = 'b'", "output = 'lib/a'"))
    for name, cause in (("c", "No package"), ("a", "Several packages")):
        result = cli("generate", "--package", name)
        assert result.exit_code == 2
        assert cause in result.stderr and "lib/a" in result.stderr


def test_list_as_json(two_packages, cli, write):
    rows = json.loads(cli("list", "--json").stdout)
    assert [row["package"] for row in rows] == ["b", "b", "src/a"]
    assert rows[2] | {"description": "", "shown_bytes": 0} == {
        "package": "src/a",
        "name": "files_readAll",
        "source_name": "files/readAll",
        "python_name": "files_read_all",
        "description": "",
        "arguments": ["path", "mode"],
        "required": ["path"],
        "bound": ["user"],
        "credentials": [],
        "shown_bytes": 0,
    }
    write("b.json", "broken")
    result = cli("list", "--json")
    assert (result.exit_code, result.stdout) == (2, "")


@pytest.mark.parametrize("provider", RULES)
def test_show_prints_what_the_toolkit_gives(cli, provider):
    show, shop = ["show", "refund_order", SHOP, "--provider", provider], Toolkit(Recorder())
    sent = convert_to_openai_function(shop.get_tools(provider=provider)[1])
    assert json.loads(cli(*show).stdout) == sent
    assert json.loads(cli(*show, "--sdk").stdout) == shop.definitions(provider)[1]


def test_show_needs_to_know_whose_sdk(cli):
    assert "--sdk goes with --provider" in cli("show", "refund_order", SHOP, "--sdk").stderr


def test_each_package_has_its_own_table(two_packages, cli):
    assert [table[:4] for table in cli("list").stdout.split("\n\n")] == ["TOOL", "TOOL"]


@pytest.mark.parametrize("name", ["files/readAll", "files_readAll", "files_read_all"])
def test_show_takes_any_name_and_leaves_out_what_is_bound(two_packages, cli, name):
    assert "--package" in cli("show", name).stderr
    shown = json.loads(cli("show", name, "--package", "a").stdout)
    assert (shown["name"], [*shown["parameters"]["properties"]]) == (
        "files_readAll",
        ["path", "mode"],
    )


def test_show_suggests_a_name(cli):
    result = cli("show", "refund_ordre", SHOP)
    assert result.exit_code == 2
    assert "Did you mean refund_order?" in result.stderr
