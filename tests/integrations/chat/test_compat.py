"""Each of these fails when LangChain drops a part that it never promised."""

from langchain_core.messages import AIMessageChunk
from toolmint.integrations.chat import _compat

from support import scripted


def test_every_wrapper_of_a_model_has_one_base():
    model = scripted()
    for wrapper in (model.bind(stop=["."]), model.with_config(tags=["a"]), model.with_retry()):
        assert isinstance(wrapper, _compat.RunnableBindingBase) and wrapper.bound is model


def test_chunks_can_be_merged_at_once():
    assert _compat.add_ai_message_chunks(*map(AIMessageChunk, "abc")).content == "abc"
