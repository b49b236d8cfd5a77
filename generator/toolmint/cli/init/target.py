"""Tell which kind of thing `init` was given, and find a name for it."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
from toolmint._documents.files import SUFFIXES
from toolmint._text import brief
from toolmint._words import words

_SCRIPTS = {".py": "python", ".js": "node", ".mjs": "node", ".cjs": "node", ".ts": "npx tsx"}
_LAUNCHER = re.compile(r"python[\d.]*|py|node|deno|bunx?|p?npx|uvx?|pipx|docker|podman|run|tsx")
_FILLER = {"api", "www", "mcp", "server", "tools", "openapi", "swagger", "main", "index", "schemas"}
_HOST = re.compile(r"://(?:[^/?#]*@)?([^/?#:]*)")
_BARE_URL = re.compile(r"[\w.-]+:\d+(/|$)|\w[\w-]*(\.[\w-]+)+/")


class Target(NamedTuple):
    """Exactly one of the first four is set."""

    sources: Sequence[str] = ()
    url: str | None = None
    command: Sequence[str] = ()
    config: Path | None = None
    server: str = ""
    """Its name in `config`."""

    @property
    def name(self) -> str:
        """Such as `shop` for shop_server.py, or for https://api.shop.com/mcp."""
        if self.url:
            host = "".join(_HOST.findall(self.url)[:1])
            hints = host.split(".")[:-1]
        elif self.config:
            hints = [self.server]
        else:
            parts = [each for each in self.sources or self.command if not each.startswith("-")]
            names = (Path(re.sub(r"(?<=\w)[@:=][^/\\]*$", "", each)).name for each in parts)
            hints = [each.split(".")[0] for each in names if not _LAUNCHER.fullmatch(each)][:1]
        for hint in hints:
            kept = "_".join(word for word in map(str.lower, words(hint)) if word not in _FILLER)
            if kept.isidentifier():
                return kept
        return "server" if self.command or self.config else "api"


def target_of(
    given: Sequence[str], url: str | None, config: Path | None = None, server: str | None = None
) -> Target:
    if sum(map(bool, (given, url, config))) != 1:
        raise click.UsageError(
            "Give one of a FILE, a URL, --config, or a server's COMMAND after `--`."
        )
    if config:
        return Target(config=config, server=server or "")
    if server:
        raise click.UsageError("--server goes with --config.")
    if url or (len(given) == 1 and "://" in given[0]):
        return Target(url=url or given[0])
    if (start := _BARE_URL.match(given[0])) and not os.path.exists(start[0]):
        advice = "Start a URL with http:// or https://."
        raise click.UsageError(f"There is no file or folder {brief(start[0])}. {advice}")
    if all(map(_is_source, given)):
        return Target(sources=given)
    launcher = _SCRIPTS.get(Path(given[0]).suffix)
    if launcher and not shutil.which(given[0]):
        file = given[0] if re.fullmatch(r"[\w./-]+", given[0]) else "FILE"
        advice = f"Give the command that starts it: toolmint init -- {launcher} {file}"
        raise click.UsageError(f"{brief(given[0])} is a program. {advice}")
    return Target(command=given)


def _is_source(text: str) -> bool:
    suffix = Path(text).suffix.lower()
    is_program = suffix in _SCRIPTS or shutil.which(text)
    return suffix in SUFFIXES or "*" in text or (os.path.exists(text) and not is_program)
