"""Who is calling, as handlers see it."""

from dataclasses import dataclass, field
from os import urandom


def fresh_id() -> str:
    return urandom(16).hex()


@dataclass(frozen=True, kw_only=True, slots=True)
class CallContext:
    call_id: str = field(default_factory=fresh_id)
    run_id: str = field(default_factory=fresh_id)
    thread_id: str | None = None
