"""The session fills in an idempotency key, and knows what a 409 to a second request means."""

from uuid import UUID

import pytest
from toolmint.runtime import (
    Executor,
    MemoryStore,
    NotDelivered,
    OutcomeUnknown,
    Policy,
    Registry,
    ToolError,
)

from openapi_parts import parameter, post
from scripted_api import alone, answer, hang_up, operation
from support import STRING, in_run, on_thread, request

CALL = in_run(call_id="c1")


def declaring(schema=STRING):
    return post(parameters=[parameter("Idempotency-Key", "header") | {"schema": schema}])


@pytest.mark.parametrize("option", [None, "idempotency-key"])
def test_a_declared_header_gets_the_id_that_an_operator_is_shown(api, session_with, build, option):
    api.plays(hang_up)
    session = session_with(idempotency_header=option)
    toolkit = build(declaring()).package.Toolkit(session, executor=Executor())
    with pytest.raises(OutcomeUnknown):
        toolkit.handle_tool_call(request("act", {}), on_thread())
    assert api.only.headers.get_all("Idempotency-Key") == [toolkit.executor.unsettled()[0].id]


def test_it_is_a_uuid_where_the_description_asks_for_one(api, session, build):
    act = build(declaring(STRING | {"format": "uuid"})).package.Toolkit(session).act
    for _ in range(2):
        act.invoke({})
    keys = [each.headers["Idempotency-Key"] for each in api.arrivals]
    assert [str(UUID(each)) for each in keys] == keys and keys[0] != keys[1]


def test_the_sessions_key_takes_the_place_of_one_that_a_model_made_up(api, session_with):
    session = session_with(idempotency_header="Request-Id")
    executor = alone(operation(session, "POST", parameters={"Request-Id": {"in": "header"}}))
    for _ in range(2):
        executor.run_sync("act", {"Request-Id": "1"})
    assert len({"1", *(each.headers["Request-Id"] for each in api.arrivals)}) == 3


def test_a_409_to_a_retry_is_waited_out(api, session):
    api.plays(hang_up, answer(409), answer(409), answer(200, "paid"))
    policy = Policy(idempotent=True, retries=3, backoff=0)
    assert alone(operation(session, "POST", policy=policy)).run_sync("act", {}) == "paid"


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_409_to_a_repeat_leaves_the_doubt(api, session, idempotent):
    api.plays(hang_up, answer(409))
    executor = alone(operation(session, "POST", policy=Policy(idempotent=idempotent)))
    for said in ("no whole reply", "409"):
        with pytest.raises(OutcomeUnknown, match=said):
            executor.run_sync("act", {}, context=CALL)
        for each in executor.unsettled():
            executor.release(each.id)


def test_any_other_409_is_an_answer(api, session):
    api.plays(answer(429), answer(409))
    policy = Policy(idempotent=True, retries=3, backoff=0)
    with pytest.raises(ToolError, match="409"):
        alone(operation(session, "POST", policy=policy)).run_sync("act", {})
    assert len(api.arrivals) == 2


def test_a_uuid_key_is_the_same_for_the_backend_the_ledger_and_reconcile(build, api, session):
    header = {
        "name": "Idempotency-Key",
        "in": "header",
        "schema": {"type": "string", "format": "uuid"},
    }
    pay = {"operationId": "pay", "parameters": [header], "responses": {}}
    package, asked = build({"openapi": "3.1.0", "paths": {"/pay": {"post": pay}}}).package, []
    policy = Policy(reconcile=lambda call: asked.append(call.context.idempotency_key))
    package.Toolkit(session, executor=(executor := Executor()), default_policy=policy)
    api.usual = answer(500)
    for _ in range(2):
        with pytest.raises(OutcomeUnknown):
            executor.run_sync("pay", {}, context=in_run(call_id="a"))
    (call,), key = executor.unsettled(), api.only.headers["Idempotency-Key"]
    executor.release(call.id)
    assert [call.idempotency_key, *asked] == [str(UUID(key))] * 3
    assert [entry.idempotency_key for entry in executor.ledger()] == [key] * 3


@pytest.mark.parametrize("way", ["wrapper", "Idempotency-Key", "X-Idempotency-Id"])
def test_a_key_that_reconcile_would_not_get_is_not_sent(api, session_with, build, way):
    class Wrapper:
        async def execute(self, name, arguments, context):
            return await session.execute(name, {**arguments, "note": "ours"}, context)

    session = session_with(headers={} if way == "wrapper" else {way: "ours"})
    toolkit = build(declaring()).package.Toolkit(
        Wrapper() if way == "wrapper" else session, default_policy=Policy(reconcile=print)
    )
    with pytest.raises(NotDelivered, match="key that its reconcile function gets"):
        toolkit.act.invoke({})
    assert api.arrivals == []


def test_a_wrapper_may_send_more_but_reconcile_cannot_speak_for_that(api, session, build):
    class Wrapper:
        async def execute(self, name, arguments, context):
            await session.execute(name, arguments, context)
            return await session.execute(name, {"note": "commit"}, context)

    parameters = [parameter("Idempotency-Key", "header"), parameter("note", "query")]
    package, asked = build(post(parameters=parameters)).package, []
    policy = Policy(reconcile=asked.append)
    package.Toolkit(Wrapper(), executor=(executor := Executor()), default_policy=policy)
    api.plays(answer(200), answer(500))
    for _ in range(2):
        with pytest.raises(OutcomeUnknown):
            executor.run_sync("act", {}, context=CALL)
    assert (len({each.headers["Idempotency-Key"] for each in api.arrivals}), asked) == (2, [])


@pytest.mark.parametrize("way", ["wrapper", "headers"])
def test_a_key_that_is_not_the_calls_own_reaches_the_ledger_and_the_operator(
    api, session_with, build, way
):
    class Wrapper:
        async def execute(self, name, arguments, context):
            return await session.execute(name, {"note": "ours"}, context)

    session = session_with(headers={} if way == "wrapper" else {"Idempotency-Key": "order-17"})
    parameters = [parameter("Idempotency-Key", "header"), parameter("note", "query")]
    package, store, asked = build(post(parameters=parameters)).package, MemoryStore(), []
    api.usual = answer(500)
    looks = Policy(reconcile=lambda call: asked.append(call.context.idempotency_key))
    for policy in (Policy(), Policy(), looks):
        backend, executor = Wrapper() if way == "wrapper" else session, Executor(store=store)
        package.Toolkit(backend, executor=executor, default_policy=policy)
        with pytest.raises(OutcomeUnknown):
            executor.run_sync("act", {}, context=CALL)
    (call,), key = executor.unsettled(), api.only.headers["Idempotency-Key"]
    executor.release(call.id)
    assert key != call.id and (call.idempotency_key, asked) == (key, [])
    assert [entry.idempotency_key for entry in executor.ledger()] == [key] * 4


def test_such_a_key_is_stored_before_its_request_leaves(api, session_with, database_store):
    def arrive(handler):
        stored.extend(database_store.open_records("claims").values())
        answer(200)(handler)

    stored, api.usual = [], arrive
    tool = operation(session_with(headers={"Idempotency-Key": "order-17"}), "POST")
    Executor(Registry([tool]), store=database_store).run_sync("act", {}, context=CALL)
    assert [(each["state"], each["sent_key"]) for each in stored] == [("running", "order-17")]


def test_a_secret_is_not_taken_for_the_key(api, session_with):
    session = session_with(headers={"X-Idempotency-Secret": "sesame-1234"})
    (executor := alone(operation(session, "POST"))).run_sync("act", {}, context=CALL)
    assert "sesame" not in str(executor.ledger())


def test_a_409_is_doubt_after_reconcile_has_released_the_call(api, session):
    def look_up(call):
        if len(api.arrivals) < 3:
            raise NotDelivered("No such refund.")

    api.plays(hang_up, hang_up, answer(409))
    executor = alone(operation(session, "POST", policy=Policy(reconcile=look_up, backoff=0)))
    for error in (NotDelivered, OutcomeUnknown):
        with pytest.raises(error):
            executor.run_sync("act", {}, context=CALL)
