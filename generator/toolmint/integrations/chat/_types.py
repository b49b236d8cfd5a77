"""What crosses the boundary. Users save `Msg`s, so their shape may only ever grow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, Protocol, TypeAlias, runtime_checkable

from langchain_core.tools import BaseTool
from toolmint.runtime import ToolSpec
from typing_extensions import TypedDict  # Pydantic refuses typing's own before Python 3.12.

from ._signal import Signal

META_KEY = "toolmint"
"""Our entry in a message's `meta`. The rest is the user's."""

Block: TypeAlias = dict[str, Any]
OnChunk: TypeAlias = Callable[[str], object]
Tool: TypeAlias = BaseTool | ToolSpec | Mapping[str, Any]


class ToolCall(TypedDict):
    """`args` is text if the model sent no complete JSON object. Such a call never runs."""

    id: str
    name: str
    args: dict[str, Any] | str


class Msg(TypedDict):
    """One message of a history, in plain JSON."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[Block]
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]
    name: NotRequired[str]
    thinking: NotRequired[str]
    meta: NotRequired[dict[str, Any]]


class Usage(TypedDict):
    """Both counts are zero if the model reports none."""

    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, kw_only=True)
class ModelResult:
    """A model's reply. `raw` is the original message, and the only part that is not JSON."""

    message: Msg
    usage: Usage
    finish_reason: str | None = None
    raw: Any = None


@runtime_checkable
class ChatModel(Protocol):
    """Asks a model for its next message, and never runs a tool.

    A reply's call ids differ from each other and from those in `messages`.
    """

    def generate(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
    ) -> ModelResult:
        """Return the reply, or raise `Aborted` if `signal` is set."""

    async def agenerate(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
    ) -> ModelResult:
        """The same as `generate`, for async code."""

    def stream(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
        on_chunk: OnChunk | None = None,
    ) -> ModelResult:
        """The same as `generate`, but `on_chunk` gets each piece of text as it arrives."""

    async def astream(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
        on_chunk: OnChunk | None = None,
    ) -> ModelResult:
        """The same as `stream`, for async code. `on_chunk` may be `async def`."""
