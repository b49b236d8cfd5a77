"""Keep what was generated, by a hash of all that went into it. It lives outside the project."""

import hashlib
import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs

_LIBRARIES = ("black", "datamodel-code-generator", "jinja2", "jsonschema-rs", "referencing")
_UNUSED_SECONDS = 30 * 24 * 3600


class Cache:
    """One package's entries. Without an `output` folder, nothing is read or written."""

    def __init__(self, output: Path | None = None) -> None:
        self._file: Path | None = None
        self._stored: dict[str, Any] = {}
        self._used: dict[str, Any] = {}
        if output is not None:
            folder = os.environ.get("TOOLMINT_CACHE_DIR") or platformdirs.user_cache_dir("toolmint")
            self._file = Path(folder, f"{key_of(os.path.abspath(output))}.toolmint")
            with suppress(OSError, ValueError):
                checksum, _, text = self._file.read_bytes().partition(b"\n")
                self._stored = json.loads(text) if checksum == _checksum(text) else {}

    def get(self, key: str) -> Any:
        if key in self._stored:
            self._used.setdefault(key, self._stored[key])
        return self._used.get(key)

    def put(self, key: str, value: Any) -> None:
        self._used[key] = value

    def save(self) -> None:
        """Keep only what this run used. A cache that cannot be written is no error."""
        if self._file is None or self._used == self._stored:
            return
        text, folder = json.dumps(self._used).encode(), self._file.parent
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, suffix=".toolmint", delete=False) as new:
                new.write(b"%s\n%s" % (_checksum(text), text))
            os.replace(new.name, self._file)
            for file in folder.glob("*.toolmint"):
                if file.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    file.unlink()


def key_of(*values: Any) -> str:
    """Unlike a call's key, this depends on the order of keys, as generated code does."""
    return hashlib.sha256(json.dumps(values, default=repr).encode()).hexdigest()


def _checksum(text: bytes) -> bytes:
    """It covers the generator too, so that any other generator sees a miss."""
    return hashlib.sha256(_generator() + text).hexdigest().encode()


@cache
def _generator() -> bytes:
    package = Path(__file__).parents[1]
    files = [*package.rglob("*.py"), *package.rglob("*.jinja")]
    files += (package.parents[1] / "templates").glob("*.py.jinja")  # In a checkout.
    versions = repr([sys.version, *map(version, _LIBRARIES)]).encode()
    return hashlib.sha256(b"\0".join([versions, *map(Path.read_bytes, sorted(files))])).digest()
