"""Stands in for a chat model. It understands only "Refund CENTS cents of ORDER."."""

from collections.abc import Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    """It keeps no state, so any process can take up any thread."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        start = max(index for index, each in enumerate(messages) if each.type == "human")
        _, cents, _, _, order_id = messages[start].text.rstrip(".").split()
        script: list[tuple[str, dict[str, Any]]] = [
            ("get_order", {"order_id": order_id}),
            ("refund_order", {"order_id": order_id, "cents": int(cents)}),
            ("signature", {}),
        ]
        reply = AIMessage("That is dealt with.")
        if (step := sum(each.type == "ai" for each in messages[start:])) < len(script):
            name, arguments = script[step]
            call = ToolCall(id=f"call_{len(messages)}", name=name, args=arguments)
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])
