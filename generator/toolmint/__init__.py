"""Generate exact, typed LangChain tools from tool JSON Schemas."""
