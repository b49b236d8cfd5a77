"""Add a package and a server to a pyproject.toml, and leave the rest as it is."""

import json
import os
import shutil
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from toolmint._documents.files import real_path

Table = dict[str, Any]


def with_entries(text: str, servers: Mapping[str, Table], packages: list[Table]) -> str:
    """Raises `ValueError` if they cannot be added."""
    added = "".join(
        f"\n{heading}\n{tomlkit.dumps({key: _inline(value) for key, value in table.items()})}"
        for heading, table in (
            *(
                (f"[tool.toolmint.servers.{tomlkit.key(k).as_string()}]", v)
                for k, v in servers.items()
            ),
            *(("[[tool.toolmint.packages]]", each) for each in packages),
        )
    )
    if not text:
        added = added.lstrip()
    elif not text.endswith("\n"):
        added = "\n" + added
    # Appended as text, since tomlkit would gather an array of tables that is written in pieces.
    new = text + (added.replace("\n", "\r\n") if "\r\n" in text else added)
    try:
        tomllib.loads(new)
    except tomllib.TOMLDecodeError:  # A later table cannot add to what is written inline.
        new = _inserted(text, servers, packages)
        tomllib.loads(new)
    return new


def save(file: Path, text: str) -> None:
    """Replace the file whole, in the encoding and with the permissions that it has."""
    target = real_path(file)
    staged = target.with_name(f".{target.name}.{os.getpid()}.new")
    try:
        with target.open("a+b") as old:  # Renaming alone would pass over a read-only file.
            old.seek(0)
            staged.write_bytes(text.encode(json.detect_encoding(old.read())))
        shutil.copymode(target, staged)
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)


def _inserted(text: str, servers: Mapping[str, Table], packages: list[Table]) -> str:
    document: Any = tomlkit.parse(text)
    tools = document["tool"]
    own = tools.setdefault("toolmint", tomlkit.inline_table())
    for name, table in servers.items():
        own.setdefault("servers", tomlkit.inline_table())[name] = _inline(table)
    for table in packages:
        listed = own.setdefault("packages", tomlkit.array())
        listed.append(_inline(table) if isinstance(listed, tomlkit.items.Array) else table)
    return tomlkit.dumps(document)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table
