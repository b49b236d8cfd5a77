"""A tool's schema as one provider handles it best, and the way back from a call."""

from typing import Literal, TypeAlias

Provider: TypeAlias = Literal["openai", "openai-strict", "anthropic", "gemini"]
