"""Install toolmint into a new environment, as users do, but with no network."""

import shutil
import subprocess
import sys
import sysconfig
import venv

from support import ROOT

SHIPPED = ["LICENSE", "README.md", "pyproject.toml", "generator", "runtime", "templates"]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def as_folder(source, part):
    return source / part


def as_wheel(source, part):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=source / part)
    return next((source / part).glob("dist/*.whl"))


def as_git_url(source, part):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *author, "commit", "--no-gpg-sign", "-m", "Test", cwd=source)
    return f"git+{source.as_uri()}" + (f"#subdirectory={part}" if part else "")


def install(package, folder, part=""):
    """Return the environment's folder. Its dependencies are borrowed from the running one."""
    source, environment = folder / "source", folder / "environment"
    source.mkdir()
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    venv.create(environment, symlinks=True)
    libraries = next(environment.glob("lib/*/site-packages"))
    (libraries / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [environment / "bin" / "python", "-m", "pip", "install", "--ignore-installed"]
    run(*pip, "--no-deps", "--no-index", "--no-build-isolation", package(source, part), cwd=folder)
    return environment
