"""What to generate: the options of one package, and the project that it belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolmint._catalog.selection import Selection


@dataclass(frozen=True)
class Style:
    line_length: int = 88
    string_normalization: bool = True
    magic_trailing_comma: bool = True
    preview: bool = False


@dataclass(frozen=True, kw_only=True)
class PackageOptions(Selection):
    bound: Sequence[str] = ()
    """Each is `NAME`, or `GLOB:NAME` for only the tools with such a source name."""
    credentials: Sequence[str] = ()
    """Written as `bound` is."""
    flatten: bool = False
    enforce_formats: bool = False
    providers: Sequence[str] = ()
    lint_ignore: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """An MCP server or an OpenAPI description to pull. Its text may still hold `${VARIABLE}`."""

    name: str = ""
    snapshot: Path
    command: str = ""
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    config: Path | None = None
    """An `mcpServers` file that says how to reach the server of this name."""
    timeout: float = 30
    elicitation: bool = False
    oauth: bool = False
    openapi: bool | None = None
    """`None` leaves it to the suffix of the URL."""
    is_literal: bool = False
    """The command came through a shell, which has already filled it in."""


@dataclass(frozen=True)
class Project:
    folder: Path
    style: Style = field(default_factory=Style)
    packages: Mapping[Path, PackageOptions] = field(default_factory=dict)
    """By output folder."""
    servers: Mapping[str, ServerOptions] = field(default_factory=dict)
    accepted_changes: Sequence[str] = ()
    fmt_off: bool = False
