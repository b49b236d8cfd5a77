"""What users get from a wheel or a git URL, away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from support import ROOT, tool

SHIPPED = ["LICENSE", "README.md", "pyproject.toml", "generator", "templates"]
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


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def as_wheel(source):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=source)
    return next(source.glob("dist/*.whl"))


def as_git_url(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *author, "commit", "--no-gpg-sign", "-m", "Test", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_install_generates_runs_and_type_checks(package, tmp_path, write, project, mypy):
    source, environment = tmp_path / "source", tmp_path / "environment"
    source.mkdir()
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    libraries = next(environment.glob("lib/*/site-packages"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", libraries]
    run(sys.executable, "-m", "pip", "install", *options, package(source), cwd=project)
    assert [path.name for path in libraries.glob("*/py.typed")] == ["py.typed"]
    assert not (libraries / "templates").exists()
    # The dependencies are borrowed, so that the test needs no network.
    (libraries / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    write("t.json", [tool("act"), tool("other")])
    write("use.py", USE)
    run(python, "-m", "toolmint", "generate", "t.json", "--out", "out", cwd=project)
    run(python, "use.py", cwd=project)
    checked = mypy(f"--python-executable={python}", "use.py", cwd=project)
    assert checked.returncode == 0, checked.stdout
