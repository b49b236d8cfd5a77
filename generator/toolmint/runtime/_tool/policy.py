"""How a tool may be run."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Pause = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Count = Annotated[int, Field(ge=0)]


class Policy(BaseModel):
    """Settings for one tool, or a toolkit's default. Times are in seconds.

    A tool's policy replaces only the settings that it names.
    """

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)

    confirm: bool | Literal["unless_read_only"] = False
    """Ask the executor's approval port first."""

    timeout: _Seconds | None = None
    """For each attempt. A `def` handler cannot be stopped, and keeps running."""

    retries: _Count = 0
    """As a toolkit's default, this touches only read-only and idempotent tools."""

    backoff: _Pause = 0.2
    """The longest pause before the first retry. It doubles, up to `max_backoff`."""

    max_backoff: _Pause = 10.0
    max_concurrency: Annotated[int, Field(gt=0)] | None = None
    once_per_run: bool = False
    max_calls_per_run: _Count | None = None
    cache_ttl: _Seconds | None = None
    cache_scope: Literal["run", "thread", "global"] = "run"

    show_failures: bool = False
    """Tell the model of a timeout or a failure, instead of raising it."""

    record_payloads: bool = False
    """Keep the arguments, and the result or error message, in the ledger."""

    read_only: bool | None = None
    """Overrides the tool's `readOnlyHint`."""

    idempotent: bool | None = None
    """Overrides the tool's `idempotentHint`."""

    def _overridden_by(self, other: "Policy") -> Self:
        return self.model_copy(update=other.model_dump(exclude_unset=True))
