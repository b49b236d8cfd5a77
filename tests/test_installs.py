"""What users get from a wheel or a git URL, away from the checkout."""

import sys
import tomllib

import pytest

from installing import as_folder, as_git_url, as_wheel, install, run
from support import ROOT, tool

USE = """\
import sys

import toolmint.runtime
assert toolmint.runtime.__file__.startswith(sys.prefix)
assert not [name for name in sys.modules if name.startswith(("langchain", "langgraph"))]

from out import Toolkit
from toolmint.runtime import CallContext

class Echo:
    def execute(self, name: str, arguments: object, context: CallContext) -> str:
        return name

assert Toolkit(Echo()).act.invoke({}) == "act"
assert not sys.modules.keys() & {"black", "datamodel_code_generator", "jinja2", "out.other"}
"""


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_install_generates_runs_and_type_checks(package, tmp_path, write, project, mypy):
    environment = install(package, tmp_path)
    python = environment / "bin" / "python"
    libraries = next(environment.glob("lib/*/site-packages"))
    assert [path.name for path in libraries.glob("*/py.typed")] == ["py.typed"]
    assert not (libraries / "templates").exists()
    write("t.json", [tool("act"), tool("other")])
    write("use.py", USE)
    run(python, "-m", "toolmint", "generate", "t.json", "--out", "out", cwd=project)
    run(python, "use.py", cwd=project)
    checked = mypy(f"--python-executable={python}", "use.py", cwd=project)
    assert checked.returncode == 0, checked.stdout


EVERY_MODULE = """\
import importlib, importlib.metadata, pkgutil, sys

class Missing:
    def find_spec(name, *_):
        if name in sys.argv[1:]:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Missing)

import toolmint
assert toolmint.__version__ == importlib.metadata.version("toolmint-runtime")
names = [each.name for each in pkgutil.walk_packages(toolmint.__path__, "toolmint.")]
assert "toolmint.testing" in names and "toolmint.codegen" not in names
for name in names:
    importlib.import_module(name)
"""
GENERATORS = "black datamodel_code_generator genson jinja2 jsonc platformdirs tomlkit".split()


@pytest.mark.parametrize("package", [as_folder, as_wheel, as_git_url])
def test_the_runtime_alone_runs_and_type_checks(package, tmp_path, write, project, mypy):
    python = install(package, tmp_path, "runtime") / "bin" / "python"
    write("t.json", [tool("act"), tool("other")])
    write("use.py", USE)
    run(sys.executable, "-m", "toolmint", "generate", "t.json", "--out", "out", cwd=project)
    run(python, "use.py", cwd=project)
    run(python, "-c", EVERY_MODULE, *GENERATORS, cwd=project)
    assert not python.with_name("toolmint").exists()
    checked = mypy(f"--python-executable={python}", "use.py", cwd=project)
    assert checked.returncode == 0, checked.stdout


def test_the_runtime_asks_for_what_toolmint_does():
    whole, runtime = (
        tomllib.loads((ROOT / part / "pyproject.toml").read_text().replace("-runtime[", "["))
        for part in ("", "runtime")
    )
    whole, runtime = whole["project"], runtime["project"]
    extras = {k: v for k, v in whole["optional-dependencies"].items() if k not in ("bench", "dev")}
    assert runtime["optional-dependencies"] == extras
    assert {*runtime["dependencies"]} < {*whole["dependencies"]}
    assert runtime["requires-python"] == whole["requires-python"]
    assert (ROOT / "runtime/LICENSE").read_text() == (ROOT / "LICENSE").read_text()
