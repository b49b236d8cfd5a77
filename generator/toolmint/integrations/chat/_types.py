"""What crosses the boundary. Users save `Msg`s, so their shape may only ever grow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, Protocol, TypeAlias, runtime_checkable

from langchain_core.tools import BaseTool
from toolmint.runtime import ToolSpec
from typing_extensions import TypedDict  # Pydantic refuses typing's own before Python 3.12.

from ._callbacks import Signal

META_KEY = "toolmint"
"""Our entry in a message's `meta`. The rest is the user's."""

Block: TypeAlias = dict[str, Any]
OnChunk: TypeAlias = Callable[[str], object]
Tool: TypeAlias = BaseTool | ToolSpec | Mapping[str, Any]
"""A tool that a model can be offered: any LangChain tool, a `ToolSpec`, or a dict.

A dict has a `name`, and may have `description`, `parameters` (a JSON Schema) and `strict`.
"""


class ToolCall(TypedDict):
    """One tool call in an assistant's `Msg`."""

    id: str
    """The call's id, which the tool message that answers it has as `tool_call_id`."""

    name: str
    """The tool's name."""

    args: dict[str, Any] | str
    """The arguments. They are text if the model sent no complete JSON object, and such a call never
    runs."""


class Msg(TypedDict):
    """One message of a conversation, as a dict that `json.dumps` accepts."""

    role: Literal["system", "user", "assistant", "tool"]
    """Who speaks."""

    content: str | list[Block]
    """Text, or a list of LangChain's content blocks, such as images."""

    tool_calls: NotRequired[list[ToolCall]]
    """The calls that an assistant message makes."""

    tool_call_id: NotRequired[str]
    """The id of the call that a tool message answers. A tool message must have it."""

    name: NotRequired[str]
    """The name of the speaker or the tool."""

    thinking: NotRequired[str]
    """The model's reasoning, for you to read. It is not sent to a model."""

    meta: NotRequired[dict[str, Any]]
    """Your own data, which is not sent to a model. Keep its `"toolmint"` entry, which holds what a
    provider needs back."""


class Usage(TypedDict):
    """How many tokens a request to a model used. Both counts are zero if the model reports none."""

    input_tokens: int
    """The tokens that the model read."""

    output_tokens: int
    """The tokens that the model wrote."""


@dataclass(frozen=True, kw_only=True)
class ModelResult:
    """A model's reply to one request."""

    message: Msg
    """The assistant's message, to append to the history. Its `content` is always text."""

    usage: Usage
    """How many tokens the request used."""

    finish_reason: str | None = None
    """Why the model stopped, in the provider's own word, if it gave one."""

    raw: Any = None
    """LangChain's original message, and the only part that is not JSON. Do not run its
    `tool_calls`: in a stream, LangChain completes arguments that were cut off."""


@runtime_checkable
class ChatModel(Protocol):
    """Asks a model for its next message, in plain JSON. It never runs a tool.

    `from_langchain` makes one. If you implement your own, a reply's call ids must differ from each
    other and from those in `messages`.
    """

    def generate(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
    ) -> ModelResult:
        """Return the model's reply to the history in `messages`.

        `system` is a system prompt that goes first, and `tools` are offered for this request alone.
        Raises `Aborted` if `signal` is set.
        """

    async def agenerate(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
    ) -> ModelResult:
        """Do the same as `generate`, from async code."""

    def stream(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
        on_chunk: OnChunk | None = None,
    ) -> ModelResult:
        """Do the same as `generate`, and give `on_chunk` each piece of text as it arrives."""

    async def astream(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
        on_chunk: OnChunk | None = None,
    ) -> ModelResult:
        """Do the same as `stream`, from async code. `on_chunk` may be `async def`."""
