"""What a server has now, beside its snapshot, and whether it can be saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolmint._problems import Report
from toolmint._text import listing
from toolmint.integrations._secrets import Masked


@dataclass(frozen=True, kw_only=True)
class Pulled:
    """`saved` and `live` are each a list of tools, or a description."""

    path: Path
    saved: Any | None
    live: Any
    tool_count: int
    new_text: str | None
    """`None` if the snapshot is up to date."""


def can_be_saved(masked: Masked, report: Report) -> bool:
    """A key or a rule with a mask in it would mean something else."""
    if masked.broken:
        message = (
            "the server quotes a credential in a key, name or rule, where it cannot be masked: "
            + listing(masked.broken, 300)
        )
        remedy = (
            "Tell the server's authors. If the value is a placeholder that only happens to be "
            "there, pull with another."
        )
        report.add("server-failed", message, remedy)
    elif masked.is_changed:
        message = "the server quotes a credential, which was replaced with ***"
        report.add("hidden-secret", message, "Tell the server's authors.")
    return not masked.broken
