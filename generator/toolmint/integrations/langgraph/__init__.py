"""Approval through LangGraph's interrupts."""

try:
    from ._approval import InterruptApproval
except ImportError as error:
    raise ImportError(
        "This needs LangGraph. Add the langgraph extra to toolmint or toolmint-runtime."
    ) from error

__all__ = ["InterruptApproval"]
