"""Turn a server's reply into the simplest result that loses nothing."""

from typing import Any

from toolmint._schema.values import parsed
from toolmint.runtime import RichResult, ToolResultInvalid


def rich_result(name: str, reply: dict[str, Any], *, show_images: bool) -> RichResult:
    content = [] if reply.get("content") is None else reply["content"]
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        raise ToolResultInvalid(f"{name} ran, but its content is not a list of blocks.", reply)
    if reply.get("resultType", "complete") != "complete":
        raise ToolResultInvalid(f"{name} was started, but its reply is not a final result.", reply)
    data = reply.get("structuredContent")
    if data is None and "content" not in reply:  # Whatever else it holds must be the result.
        envelope = ("isError", "resultType", "_meta", "structuredContent")
        data = {key: value for key, value in reply.items() if key not in envelope} or None
    return RichResult(content=content, data=data, show_images=show_images)


def simplest(result: RichResult) -> Any:
    """Text alone is a `str`, and data alone is JSON, so that a hook has one copy to look at."""
    texts = [block.get("text") for block in result.content if block.get("type") == "text"]
    if len(texts) < len(result.content) or not all(isinstance(text, str) for text in texts):
        return result
    if result.data is None:
        return result.text if any(str(text).strip() for text in texts) else result
    is_only_data = all(parsed(text) == result.data for text in texts)
    return result.data if is_only_data and result.data != "" else result
