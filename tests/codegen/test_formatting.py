"""black formats only some pieces of the output, and must find nothing to change in the rest."""

import random

import black
import pytest
from toolmint.codegen import generate_package

from random_schemas import HOSTILE, SEED, Schemas
from support import DRAFTS, STRING, obj, run_module, tool

WORDS = [*HOSTILE, *'a word lengthy-compound it\'s "quoted" 天気予報 é \\d - * 1.'.split()]
WORDS += ["plain words"] * 40 + ["\n", "\n\n", "\n  ", "\n- ", "x" * 90]
DEFAULTS = [1e16, 1e-7, -5, "it's", 'say "it\'s"', ["a"] * 30, {"k": {"k": "v" * 70}}]


def random_tools(rng):
    def text():
        return " ".join(rng.choices(WORDS, k=rng.choice([0, 1, 2, 3, 6, 7, 8, 20, 40])))

    def name():
        return "".join(rng.choices(["get", "User", "_list", "A", "By"], k=rng.randint(1, 16)))

    def field():
        extra = [
            {"default": rng.choice(DEFAULTS)},
            {"enum": [text(), name()]},
            STRING,
            obj(a=STRING),
        ]
        return rng.choice(extra) | {"description": text()}

    tools = {}
    for number in range(60):
        draft = rng.choice([4, 2020])
        fields = obj(**{name(): field() for _ in range(4)})
        schema = (
            Schemas(rng, draft).root() | {"$schema": DRAFTS[draft]} if number % 4 == 0 else fields
        )
        more = {
            "annotations": {"title": text()},
            "outputSchema": {"items": fields, "description": text()},
        }
        entry = tool(name(), schema, description=text(), **(more if number % 2 else {}))
        tools[entry["name"]] = entry
    return list(tools.values())


@pytest.mark.parametrize("length", [60, 79, 88, 120])
def test_black_changes_nothing_and_no_import_is_unused_or_missing(project, length):
    package = generate_package(random_tools(random.Random(f"{SEED}/{length}")), line_length=length)
    for code in package.files.values():
        assert black.format_str(code, mode=black.Mode(line_length=length)) == code
    package.write("out")
    checked = run_module("ruff", "check", "--isolated", "--select=F", "out", cwd=project)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize(
    "option", ["preview", "skip-magic-trailing-comma", "skip-string-normalization"]
)
def test_other_styles(cli, write, project, option):
    write("t.json", random_tools(random.Random(SEED))[:8])
    write("pyproject.toml", f"[tool.black]\n{option} = true")
    assert cli("generate", "t.json", "--out", "out").exit_code == 0
    checked = run_module("black", "--check", "--diff", "out", cwd=project)
    assert checked.returncode == 0, checked.stdout


RUFF_SETTINGS = """
line-length = 70
preview = true
format = { quote-style = "single", indent-style = "tab", docstring-code-format = true }
lint = { select = ["ALL"], isort = { force-single-line = true } }
"""


@pytest.mark.parametrize("settings", ["line-length = 120", RUFF_SETTINGS], ids=["wide", "all"])
def test_one_setting_ends_the_fight_with_ruff(cli, write, project, settings):
    def check_after_ruff():
        assert cli("generate", "t.json", "--out", "out").exit_code == 0
        files = list(project.glob("out/*.py"))  # As pre-commit names them.
        assert run_module("ruff", "check", "--fix-only", *files, cwd=project).returncode == 0
        assert run_module("ruff", "format", *files, cwd=project).returncode == 0
        return cli("generate", "t.json", "--out", "out", "--check")

    write("t.json", random_tools(random.Random(SEED))[:8])
    write("ruff.toml", settings)
    before = check_after_ruff()
    assert before.exit_code == 1
    assert "`fmt-off = true`" in before.stdout
    write("pyproject.toml", "[tool.toolmint]\nfmt-off = true")
    assert check_after_ruff().exit_code == 0
    assert (
        generate_package("t.json").files["__init__.py"] == (project / "out/__init__.py").read_text()
    )
    linted = run_module("ruff", "check", "--ignore=PGH004,RUF105", "out", cwd=project)
    assert linted.returncode == 0, linted.stdout


def test_a_changed_schema_is_not_blamed_on_a_formatter(cli, write):
    write("t.json", tool("act", obj(a=STRING)))
    cli("generate", "t.json", "--out", "out")
    write("t.json", tool("act", obj(b=STRING)))
    result = cli("generate", "t.json", "--out", "out", "--check")
    assert result.exit_code == 1
    assert "fmt-off" not in result.stdout
