"""The session fills in an idempotency key, and knows what a 409 to a second request means."""

from uuid import UUID

import pytest
from toolmint.runtime import Executor, OutcomeUnknown, Policy, ToolError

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
