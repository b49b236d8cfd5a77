"""Generate exact, typed LangChain tools from tool JSON Schemas."""

__version__ = "0.3.0"
