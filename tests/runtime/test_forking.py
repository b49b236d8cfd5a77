"""A forked worker, as under gunicorn's preload, starts from a parent that is in mid-call."""

import multiprocessing
import threading
from contextlib import contextmanager

import pytest
from toolmint.runtime import Executor, OutcomeUnknown, Registry

from support import Spy, in_run, spec

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
FORK = multiprocessing.get_context("fork")


def forked(function):
    (child := FORK.Process(target=function, daemon=True)).start()
    return child


def succeeds(child):
    child.join(20)
    child.kill()
    return child.exitcode == 0


@contextmanager
def meanwhile(function):
    def repeat():
        while not stop.is_set():
            function()
            began.set()

    stop, began = threading.Event(), threading.Event()
    (thread := threading.Thread(target=repeat)).start()
    try:
        assert began.wait(30)
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def in_mid_call(make_executor, **policy):
    def handler(arguments, context):
        if multiprocessing.parent_process() is None:
            started.set()
            assert release.wait(60)

    started, release = threading.Event(), threading.Event()
    executor = make_executor(spec(handler, **policy))
    options = {"context": in_run(call_id="parent")}
    (thread := threading.Thread(target=executor.run_sync, args=("act", {}), kwargs=options)).start()
    try:
        assert started.wait(30)
        yield executor
    finally:
        release.set()
        thread.join()


def test_a_call_runs_once_though_the_store_was_in_use_at_the_fork(database_store):
    def call(call_id):
        return executor.run_sync("act", {}, context=in_run(call_id=call_id))

    spy = Spy()
    executor = Executor(Registry([spec(spy)]), store=database_store)
    for number in range(30):
        call(f"old {number}")
    for call_id in "abcde":
        go = FORK.Event()
        with meanwhile(executor.ledger):
            worker = forked(lambda go=go, call_id=call_id: go.wait() and call(call_id))
        assert succeeds(forked(int))  # The pool's next worker.
        go.set()
        assert succeeds(worker)
        call(call_id)
    assert len(spy.calls) == 30


def test_a_child_can_use_a_store_that_other_threads_were_writing(executor_of):
    def call():
        executor.run_sync("act", {}, context=in_run())

    executor = executor_of(spec(lambda *_: None))
    with meanwhile(call), meanwhile(call):
        assert all(succeeds(forked(call)) for _ in range(5))


@pytest.mark.parametrize("policy", [{"max_concurrency": 1}, {"cache_ttl": 60}])
def test_a_child_does_not_wait_for_its_parents_call(executor_of, policy):
    with in_mid_call(executor_of, **policy) as executor:
        assert succeeds(forked(lambda: executor.run_sync("act", {}, context=in_run())))


def test_a_child_lists_the_calls_that_its_copy_of_the_memory_will_never_hear_of():
    def repeat():
        with pytest.raises(OutcomeUnknown, match=executor.unsettled()[0].id):
            executor.run_sync("act", {}, context=in_run(call_id="parent"))

    with in_mid_call(lambda tool: Executor(Registry([tool]))) as executor:
        assert succeeds(forked(repeat)) and executor.unsettled() == []
