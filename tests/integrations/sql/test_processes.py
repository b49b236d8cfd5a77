"""Workers that share a database, race, and die."""

import multiprocessing
import signal

import pytest
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import (
    ApprovalPending,
    DeferredApproval,
    Executor,
    OutcomeUnknown,
    Registry,
    ToolFailed,
)

import workers
from support import Spy, eventually, in_run, spec
from workers import in_new_processes

CALL = in_run(call_id="a")


@pytest.fixture
def effects(tmp_path):
    return tmp_path / "effects"


def test_eight_processes_racing_on_50_calls_have_50_effects(processes, database, effects):
    outcomes = in_new_processes(processes, 8, workers.race, database, effects, processes.barrier(8))
    results, ran_once = zip(*outcomes, strict=True)
    assert sorted(map(int, effects.read_text().split())) == list(range(51))
    assert [result["n"] for result in results[0]] == list(range(50))
    assert all(each == results[0] for each in results)
    assert sum(ran_once) == 1
    assert len(Executor(store=SqlStore(database)).ledger()) == 8 * 51


@pytest.mark.parametrize("kind", ["agent", "node"])
def test_a_run_pauses_in_one_process_and_two_others_resume_it(processes, database, effects, kind):
    job = (workers.advance, database, effects, kind)
    assert in_new_processes(processes, 1, *job, None)[0][0] == ["call_1"]
    outcomes = in_new_processes(processes, 2, *job, {"type": "approve"}, processes.barrier(2))
    carried_on = [each for each in outcomes if each != "refused"]
    assert carried_on and all(asked == [] and len(got) == 2 for asked, got in carried_on)
    assert effects.read_text().split() == ["2", "1"]


@pytest.mark.parametrize("remedy", ["settle", "release", "idempotent"])
def test_a_worker_killed_mid_call(processes, database, effects, cli, remedy):
    policy = {"idempotent": remedy == "idempotent"}
    executor = workers.gated(database, effects, **policy)
    with pytest.raises(ApprovalPending) as caught:
        executor.run_sync("act", {"n": 1}, context=CALL)
    cli("approvals", "approve", caught.value.request.id, "--args", '{"n": 7}', "--store", database)
    worker = processes.Process(target=workers.die_mid_call, args=(database, effects, policy))
    worker.start()
    worker.join()
    assert worker.exitcode == -signal.SIGKILL
    if remedy != "idempotent":
        with pytest.raises(OutcomeUnknown, match="settle or release"):
            executor.run_sync("act", {"n": 1}, context=CALL)
        assert effects.read_text() == "7\n"
        claim = cli("claims", "list", "--store", database).stdout.splitlines()[1].split()[0]
        result = ["--result", '{"n": 7}'] if remedy == "settle" else []
        assert cli("claims", remedy, claim, *result, "--store", database).exit_code == 0
    # The approval, its edit and the call's count all still stand.
    assert executor.run_sync("act", {"n": 1}, context=CALL)["n"] == 7
    assert effects.read_text() == ("7\n" if remedy == "settle" else "7\n7\n")
    assert executor.unsettled() == []


@pytest.fixture
def outage(request, database, tmp_path):
    """Two functions: one takes the database down, and one brings it back."""
    if not database.startswith("sqlite"):
        server = request.getfixturevalue("postgres")
        return database, lambda store: server.crash(), server.start
    here, away = tmp_path / "disk", tmp_path / "unmounted"
    here.mkdir()

    def unmount(store):
        store.close()
        here.rename(away)

    return f"sqlite:///{here}/store.db", unmount, lambda: away.rename(here)


def test_a_database_restarted_mid_run(outage, caplog):
    url, take_down, bring_back = outage
    store, port, spy = SqlStore(url), DeferredApproval(), Spy()

    def refund(arguments, context):
        take_down(store)
        return spy(arguments, context)

    tools = [
        spec(refund, confirm=True),
        spec(spy, "gated", confirm=True, read_only=True),
        spec(spy, "guarded", once_per_run=True, read_only=True),
        spec(spy, "claimed"),
        spec(name="read", read_only=True, cache_ttl=60),
    ]
    executor = Executor(Registry(tools), store=store, approval=port, claim_lease=2)
    for name in ("act", "gated"):
        with pytest.raises(ApprovalPending) as caught:
            executor.run_sync(name, {"n": 1}, context=CALL)
        port.approve(caught.value.request.id)
    try:
        assert executor.run_sync("act", {"n": 1}, context=CALL) == {"n": 1}
        for name in ("gated", "guarded", "claimed"):
            with pytest.raises(ToolFailed):
                executor.run_sync(name, {"n": 1}, context=CALL)
        assert executor.run_sync("read", {}, context=CALL) == {}
        assert len(spy.calls) == 1 and "not stored yet" in caplog.text
    finally:
        bring_back()
    eventually(lambda: not store.open_records("claims"))
    other = Executor(Registry(tools), store=SqlStore(url), approval=DeferredApproval())
    assert [other.run_sync(name, {"n": 1}, context=CALL) for name in ("act", "gated")] == [
        {"n": 1}
    ] * 2
    assert len(spy.calls) == 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_store_can_be_used_on_both_sides_of_a_fork(database_store):
    executor = Executor(Registry([spec()]), store=database_store)

    def calls():
        for _ in range(30):
            executor.run_sync("act", {}, context=in_run())

    calls()
    child = multiprocessing.get_context("fork").Process(target=calls, daemon=True)
    child.start()
    calls()
    eventually(lambda: child.exitcode == 0)
    assert len(executor.ledger()) == 90
