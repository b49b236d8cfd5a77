"""Workers that move one at a time, on a clock that the test turns, so that a seed fixes a run.

A worker stands for a process: it has its own executor, leases and connection to the store. Its
thread waits at the stops that it was given. To stall it is to leave it there, and renew no lease.
"""

import asyncio
import queue
import threading
import time
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

from toolmint.runtime import Executor, ToolTimeout
from toolmint.runtime._call.claiming import Claimer
from toolmint.runtime._state import claims, leases
from toolmint.runtime._state.claims import CLAIMS, TRANSITIONS, Claim
from toolmint.runtime._state.store import NEW_KEYS_ONLY, ONCE, together_in
from toolmint.runtime._waiting import drivers

LEASE = 10
IN_HANDLER = ("before the effect", "after the effect")
_SECONDS_UNTIL_HUNG = 120


class Stage:
    """The store, the clock, and all that the runtime would otherwise do in the background."""

    def __init__(self, store, monkeypatch):
        self.store, self.now, self.moving = store, 1000.0, None
        self.events = []
        """Those of the change that is being worked out, which may never be stored."""
        self.transitions = Counter()
        """The pairs of an event and the state before it that have been stored."""
        # As a new SQL store says of itself, so that workers take the same steps on every store.
        store.update(*NEW_KEYS_ONLY, lambda old: old or {"open": False})
        after, end_late = Claim.after, Claimer._end_late

        def noted(claim, event, **changes):
            if claim.state in TRANSITIONS[event]:
                self.events.append((event, claim.state))
            return after(claim, event, **changes)

        def announced(claimer, thread):
            """A handler that has outlived its caller ends here."""
            end_late(claimer, thread)
            claimer._call.store.worker.signals.put("ended")

        clock = SimpleNamespace(time=lambda: self.now, monotonic=time.monotonic, sleep=time.sleep)
        monkeypatch.setattr(claims, "time", clock)
        monkeypatch.setattr(leases, "time", clock)
        monkeypatch.setattr(leases.Leases, "_work", lambda _: None)
        monkeypatch.setattr(leases.Backlog, "_work", lambda _: None)
        monkeypatch.setattr(drivers, "_SECONDS_FOR_A_STORE", _SECONDS_UNTIL_HUNG)
        monkeypatch.setattr(Claim, "after", noted)
        monkeypatch.setattr(Claimer, "_end_late", announced)


class Connection:
    """One worker's way to the real store. It notes the transitions that get there."""

    def __init__(self, stage, worker):
        self.stage, self.worker = stage, worker
        self.is_down = self.loses_next_reply = False
        self.claims, self.events = set(), []

    def update(self, kind, key, change):
        return self._through(kind, key, change, lambda *update: self.stage.store.update(*update))

    def _offer_together(self):
        """So that a SQL store's shared commits are used, as they are without this wrapper."""
        if (together := together_in(self.stage.store)) is None:
            return None

        def one_by_one(updates, entries):
            outcomes = []

            def write(*update):
                if isinstance(record := together([update], entries)[0], Exception):
                    raise record
                return record

            for update in updates:
                try:
                    outcomes.append(self._through(*update, write))
                except ConnectionError as error:
                    outcomes.append(error)
            return outcomes + [None] * len(entries)

        return one_by_one

    def _through(self, kind, key, change, write):
        stage, events = self.stage, []

        def watched(record):
            stage.events = []
            changed = change(record)
            events[:] = stage.events if changed != record else []
            return changed

        if kind in (CLAIMS, ONCE) and self.worker and stage.moving is self.worker:
            self.worker.pass_the_store()
        self._require_up()
        record = write(kind, key, watched)
        stage.transitions.update(events)
        self.events += [event for event, _ in events]
        self.claims |= {key} if events else set()
        self.is_down, self.loses_next_reply = self.loses_next_reply, False
        self._require_up()
        return record

    def append(self, entry):
        self._require_up()
        self.stage.store.append(entry)

    def open_records(self, kind):
        return self.stage.store.open_records(kind)

    def _require_up(self):
        if self.is_down:
            raise ConnectionError


class Worker:
    """It stops once at each of `stops`: in its handler, or on a visit to the claims and keys.

    A visit is named by its number, or by the event that the worker has last stored.
    """

    def __init__(self, stage, stops, **options):
        self.stage, self.stops, self.connection = stage, set(stops), Connection(stage, self)
        self.executor = Executor(store=self.connection, claim_lease=LEASE, claim_wait=0, **options)
        self.signals, self._gate = queue.SimpleQueue(), threading.Semaphore(0)
        self.place = self.outcome = self._cancel = None
        self.is_dead = self.has_timed_out = self._times_out = False
        self._visits = 0

    def start(self, work):
        """Run to the first stop, or to the end. `work` is `def` or `async def`."""

        async def cancellable():
            task, loop = asyncio.current_task(), asyncio.get_running_loop()
            self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
            return await work()

        def run():
            try:
                is_async = drivers.is_async(work)
                self.outcome = asyncio.run(cancellable()) if is_async else work()
            except BaseException as error:
                self.outcome = error
            self._cancel = None
            self.signals.put("ended")

        self._move(threading.Thread(target=run, daemon=True).start)

    def go_on(self):
        self.place = None
        self._move(self._gate.release)

    @property
    def can_be_cancelled(self):
        return self._cancel is not None and self.place in IN_HANDLER

    def cancel(self):
        """Its caller leaves, and its handler stays where it is."""
        self._move(self._cancel)

    def kill(self):
        """Let its thread unwind, with no way to the store."""
        self.is_dead = self.connection.is_down = True
        while self.place is not None:
            self.go_on()

    def renew_leases(self):
        self.executor._services.process().leases._round()

    def write_backlog(self):
        writes = self.executor._services.process().backlog._writes
        with suppress(ConnectionError):
            while writes:
                writes[0]()
                writes.popleft()

    def pass_the_store(self):
        self._visits += 1
        self.stop_at(self._visits)
        if events := self.connection.events:
            self.stop_at(f"after {events[-1]}")

    def stop_at(self, place):
        if place in self.stops and not self.is_dead:
            self.stops.remove(place)
            self.place = place
            self.signals.put("stopped")
            self._gate.acquire()

    def timeout(self):
        """For its tool. Its one stop must be in the handler, so that the time always runs out."""
        self._times_out = True
        return 0.001

    def _move(self, push):
        self.stage.moving = self
        push()
        signal = self.signals.get(timeout=_SECONDS_UNTIL_HUNG)
        is_own = isinstance(self.outcome, ToolTimeout) and "start" in self.connection.events
        if self._times_out and (signal == "stopped" or is_own):
            # Its handler stops and its caller ends, in either order.
            self._times_out, self.has_timed_out = False, True
            self.signals.get(timeout=_SECONDS_UNTIL_HUNG)
        self.stage.moving = None
