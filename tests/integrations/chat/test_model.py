"""The adapter, over LangChain's fake models."""

import asyncio
import threading
from typing import Any

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models.fake_chat_models import (
    FakeListChatModel,
    FakeMessagesListChatModel,
)
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.runnables import RunnableGenerator, RunnableLambda
from pydantic import Field
from toolmint.integrations.chat import Aborted, from_langchain

from support import Spy, spec

HELLO = [{"role": "user", "content": "Hello."}]
CALL = {"id": "c1", "name": "act", "args": {"n": 1}}

streams = pytest.mark.parametrize("ask", ["stream", "astream"], indirect=True)
async_methods = pytest.mark.parametrize("method", ["agenerate", "astream"])


class Whole(FakeMessagesListChatModel):
    """It cannot stream."""

    responses: list = Field(default_factory=lambda: [AIMessage("Hi there.", tool_calls=[CALL])])
    seen: list = Field(default_factory=list)
    meanwhile: Any = None

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=tools)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.seen.append(([each.content for each in messages], kwargs))
        if self.meanwhile:
            self.meanwhile()
        return super()._generate(messages)


class Chunked(Whole):
    chunks: list

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        for chunk in self.chunks:
            self.seen.append(f"made {chunk.content}")
            yield ChatGenerationChunk(message=chunk)


class Stalled(Whole):
    async def _agenerate(self, *args, **kwargs):
        self.meanwhile()
        try:
            await asyncio.sleep(30)
        except asyncio.CancelledError:
            self.seen.append("cancelled")
            raise


def chunked(*texts):
    return Chunked(chunks=[AIMessageChunk(text) for text in texts])


def call_part(index, args, **more):
    return AIMessageChunk("", tool_call_chunks=[{"index": index, "args": args, **more}])


@pytest.fixture(params=["generate", "agenerate", "stream", "astream"])
def ask(request):
    def ask(chat_model, **options):
        result = getattr(from_langchain(chat_model), request.param)(HELLO, **options)
        return asyncio.run(result) if request.param.startswith("a") else result

    return ask


def test_tools_are_bound_for_one_call_and_never_run(ask):
    model, handler = Whole(), Spy()
    result = ask(model, system="Be brief.", tools=[spec(handler)])
    ask(model)
    assert result.message == {"role": "assistant", "content": "Hi there.", "tool_calls": [CALL]}
    assert result.raw.content == "Hi there." and not handler.calls
    described = {"name": "act", "description": "", "parameters": spec().json_schema()}
    assert model.seen == [(["Be brief.", "Hello."], {"tools": [described]}), (["Hello."], {})]


@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: m.with_retry(), lambda m: m.with_fallbacks([m])]
)
def test_a_model_without_tool_support(ask, wrap):
    model = wrap(FakeListChatModel(responses=["Hi."]))
    assert ask(model).message["content"] == "Hi."
    with pytest.raises(NotImplementedError, match="does not support tool calling"):
        ask(model, tools=[spec()])


def test_a_fallback_gets_the_tools_too(ask):
    def fail():
        raise ConnectionError

    second = Whole()
    ask(Whole(meanwhile=fail).with_fallbacks([second]), tools=[spec()])
    assert second.seen[0][1]["tools"][0]["name"] == "act"


def test_wrappers_keep_their_settings_and_callbacks(ask):
    class Listener(BaseCallbackHandler):
        def on_llm_end(self, *args, **kwargs):
            model.seen.append("heard")

    model = Whole()
    wrapped = model.bind(temperature=0, tools=["old"]).with_config(callbacks=[Listener()])
    ask(wrapped, tools=[spec()])
    (_, options), heard = model.seen
    assert (options["temperature"], options["tools"][0]["name"], heard) == (0, "act", "heard")


def test_an_enclosing_runnable_hears_the_model(ask):
    class Listener(BaseCallbackHandler):
        def on_llm_end(self, *args, **kwargs):
            heard.append("end")

    heard = []
    RunnableLambda(lambda _: ask(Whole())).invoke(None, {"callbacks": [Listener()]})
    assert heard == ["end"]


def test_what_is_no_chat_model_is_refused(ask):
    with pytest.raises(TypeError, match="takes a LangChain chat model"):
        ask("gpt-4o")
    with pytest.raises(TypeError, match="not a str"):
        ask(RunnableLambda(lambda messages: "Hi."))


@streams
def test_text_is_forwarded_as_it_arrives(ask):
    model = chunked("a", "", "b")
    assert ask(model, on_chunk=model.seen.append).message["content"] == "ab"
    assert model.seen == ["made a", "a", "made ", "made b", "b"]


@streams
def test_a_stream_is_merged(ask):
    def ending(given, taken):
        usage = {"input_tokens": given, "output_tokens": taken, "total_tokens": given + taken}
        return AIMessageChunk("", usage_metadata=usage, response_metadata={"finish_reason": "stop"})

    chunks = [
        *(AIMessageChunk("", additional_kwargs={"reasoning_content": each}) for each in "Hm"),
        call_part(0, '{"n"', id="c1", name="act"),
        call_part(1, '{"n": 2', id="c2", name="act"),
        call_part(0, ": 1}"),
        ending(5, 1),
        ending(0, 2),
    ]
    texts = []
    result = ask(Chunked(chunks=chunks), on_chunk=texts.append)
    assert result.message["tool_calls"] == [CALL, {"id": "c2", "name": "act", "args": '{"n": 2'}]
    assert (result.message["thinking"], result.finish_reason, texts) == ("Hm", "stop", [])
    assert result.usage == {"input_tokens": 5, "output_tokens": 3}


def test_a_hidden_stream_is_read_from_its_last_attempt():
    class Broken(Chunked):
        def _stream(self, *args, **kwargs):
            yield from super()._stream(*args, **kwargs)
            raise ConnectionError

    first = Broken(chunks=[call_part(0, '{"n": 9', id="c1", name="act")]).bind(stream=True)
    second = Chunked(chunks=[call_part(0, '{"n": 4', id="c1", name="act")]).bind(stream=True)
    result = from_langchain(first.with_fallbacks([second])).generate(HELLO)
    assert result.message["tool_calls"] == [CALL | {"args": '{"n": 4'}]
    assert type(result.raw) is AIMessage


@streams
def test_a_model_that_cannot_stream_gives_one_chunk(ask):
    texts = []
    ask(Whole(), on_chunk=texts.append)
    assert texts == ["Hi there."] and type(texts[0]) is str


@streams
def test_an_empty_stream_is_an_error(ask):
    def nothing(messages):
        yield from ()

    async def nothing_async(messages):
        for each in ():
            yield each

    with pytest.raises(ValueError, match="stream was empty"):
        ask(RunnableGenerator(nothing, nothing_async))
    with pytest.raises(ValueError, match="No generation chunks"):
        ask(chunked())


def test_an_async_on_chunk():
    async def on_chunk(text):
        texts.append(text)

    texts, model = [], from_langchain(chunked("a", "b"))
    asyncio.run(model.astream(HELLO, on_chunk=on_chunk))
    assert texts == ["a", "b"]
    with pytest.raises(TypeError, match="on_chunk is async"):
        model.stream(HELLO, on_chunk=on_chunk)


@pytest.mark.parametrize("event", [threading.Event, asyncio.Event])
def test_a_signal_that_is_set_fails_without_a_call(ask, event):
    model, signal = Whole(), event()
    assert ask(model, signal=signal).message["content"] == "Hi there."
    signal.set()
    with pytest.raises(Aborted):
        ask(model, signal=signal)
    assert len(model.seen) == 1


def test_a_late_reply_is_discarded(ask):
    signal = threading.Event()
    with pytest.raises(Aborted):
        ask(Whole(meanwhile=signal.set), signal=signal)


@streams
def test_a_signal_stops_a_stream(ask):
    model, signal = chunked("a", "b", "c"), threading.Event()
    with pytest.raises(Aborted):
        ask(model, signal=signal, on_chunk=lambda text: signal.set())
    assert model.seen == ["made a"]


@async_methods
@pytest.mark.parametrize("event", [threading.Event, asyncio.Event])
def test_a_signal_cancels_a_request_in_flight(method, event):
    async def main():
        signal = event()
        model = Stalled(meanwhile=signal.set)
        with pytest.raises(Aborted):
            await getattr(from_langchain(model), method)(HELLO, signal=signal)
        assert model.seen == ["cancelled"] and not asyncio.current_task().cancelling()

    asyncio.run(main())


@async_methods
@pytest.mark.parametrize("signal_state", ["none", "clear", "set"])
def test_task_cancellation_passes_through(method, signal_state):
    async def main():
        started, signal = asyncio.Event(), None if signal_state == "none" else asyncio.Event()
        model = Stalled(meanwhile=started.set)
        task = asyncio.create_task(getattr(from_langchain(model), method)(HELLO, signal=signal))
        await started.wait()
        if signal_state == "set":
            signal.set()
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() and model.seen == ["cancelled"]
        await asyncio.sleep(0)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())


def test_a_models_own_timeout_is_not_an_abort(ask):
    def fail():
        raise TimeoutError("Too slow.")

    with pytest.raises(TimeoutError, match="Too slow"):
        ask(Whole(meanwhile=fail), signal=threading.Event())
