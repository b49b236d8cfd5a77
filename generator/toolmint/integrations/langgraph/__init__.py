"""Approval through LangGraph's interrupts."""

from ._approval import InterruptApproval

__all__ = ["InterruptApproval"]
