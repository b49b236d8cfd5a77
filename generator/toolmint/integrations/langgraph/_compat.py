"""What LangGraph does not promise to keep. Each use has a test of its own."""

from langgraph.config import get_config


def is_sent_task() -> bool:
    """Whether the current task was made by a `Send`."""
    return "__pregel_push" in get_config().get("metadata", {}).get("langgraph_path", ())
