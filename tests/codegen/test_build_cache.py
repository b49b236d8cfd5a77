"""The cache spares work, and never changes what comes out."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from toolmint.codegen import _cache as cache
from toolmint.codegen import _pipeline as pipeline

from support import INTEGER, STRING, obj, tool

PACKAGE = '[[tool.toolmint.packages]]\nsources = ["t.json"]\noutput = "out"\n'
TOOLS = [tool("a", obj(x=STRING, y={"type": "dict"})), tool("b", obj(v={"$ref": "part.json"}))]
TOOLS += [tool("c-d", obj(day=STRING | {"format": "date"}))]


@pytest.fixture
def warm(cli, write):
    write("pyproject.toml", PACKAGE)
    write("part.json", STRING)
    write("t.json", TOOLS)
    return cli("generate")


@pytest.fixture
def generated(monkeypatch):
    """The names of the tools that are generated afresh."""
    names, load = [], pipeline.load_tool
    spy = lambda entry, *rest: names.append(entry.name) or load(entry, *rest)  # noqa: E731
    monkeypatch.setattr(pipeline, "load_tool", spy)
    return names


@pytest.mark.parametrize(
    ("name", "contents", "afresh"),
    [
        ("t.json", [tool("a", obj(y={"type": "dict"}, x=STRING)), *TOOLS[1:]], ["a", "b"]),
        ("t.json", [*TOOLS, tool("c_d")], ["b", "c-d", "c_d"]),
        ("t.json", TOOLS[:2], ["b"]),
        ("part.json", INTEGER, ["b"]),
        ("pyproject.toml", PACKAGE + "enforce-formats = true", ["a", "b", "c-d"]),
        ("pyproject.toml", PACKAGE + 'renames.a = "z"', ["a", "b"]),
        (
            "pyproject.toml",
            PACKAGE + 'patches.a = [{op = "remove", path = "/description"}]',
            ["a", "b"],
        ),
        ("pyproject.toml", PACKAGE + "[tool.black]\nline-length = 70", ["a", "b", "c-d"]),
    ],
)
def test_only_what_changed_is_generated_again(warm, generated, cli, write, name, contents, afresh):
    write(name, contents)
    cached = cli("generate")
    assert generated == afresh and "up to date" not in cached.stdout
    uncached = cli("generate", "--check", "--no-cache")
    assert (uncached.exit_code, uncached.stderr) == (0, cached.stderr)


def test_a_cached_run_still_warns_and_catches_a_hand_edit(warm, cli):
    assert cli("generate", "--strict").exit_code == 1
    Path("out/a.py").write_text(Path("out/a.py").read_text() + "# Mine.")
    assert "changed: out/a.py" in cli("generate", "--check").stdout


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b.replace(b"x: str", b"x: int"), lambda b: b"\xff"]
)
def test_a_damaged_cache_is_a_miss(warm, generated, cli, cache_folder, damage):
    (file,) = cache_folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert (cli("generate", "--check").exit_code, len(generated)) == (0, 3)


def test_another_version_of_a_library_is_a_miss(warm, generated, cli, monkeypatch):
    monkeypatch.setattr(cache, "version", lambda name: "0")
    monkeypatch.setattr(cache, "_generator", cache._generator.__wrapped__)
    assert (cli("generate", "--check").exit_code, len(generated)) == (0, 3)


def test_a_cache_that_cannot_be_written_is_no_error(cli, write, monkeypatch):
    monkeypatch.setenv("TOOLMINT_CACHE_DIR", str(write("t.json", tool()) / "inside a file"))
    assert cli("generate", "t.json", "--out", "out").exit_code == 0


def test_old_cache_files_are_removed_and_others_left(cli, write, cache_folder):
    old = [write(cache_folder / name, "") for name in ("old.toolmint", "theirs.txt")]
    for path in old:
        os.utime(path, (0, 0))
    write("t.json", tool())
    cli("generate", "t.json", "--out", "out")
    assert [path.exists() for path in old] == [False, True]


def test_a_run_with_nothing_changed_imports_no_heavy_library(cli, write):
    write("t.json", tool())
    arguments = ["generate", "t.json", "--out", "out"]
    cli(*arguments)
    command = [sys.executable, "-X", "importtime", "-m", "toolmint", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported
    assert not imported & {"black", "datamodel_code_generator", "jinja2", "pydantic", "referencing"}
