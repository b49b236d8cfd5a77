"""Workers, a reviewer, an operator and bad luck, in a seeded order, and an oracle that watches.

The oracle goes by what handlers did, what people decided and what callers heard. Of the runtime's
own state it takes only which worker had started a call when the operator released it.
"""

import re
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from random import Random
from typing import NamedTuple, TypedDict

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command
from toolmint.integrations.langchain import structured_tool
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.runtime import (
    ApprovalDenied,
    ApprovalPending,
    CallError,
    DeferredApproval,
    Executor,
    Hook,
    NotDelivered,
    OutcomeUnknown,
    RunLimitExceeded,
    ToolError,
    ToolResultInvalid,
)

from lockstep import IN_HANDLER, LEASE, Connection, Worker
from support import in_run, on_thread, request, spec

TWICE = "a call had its effect twice"
KEY_TWICE = "a once_per key had its effect twice"
UNAPPROVED = "a call ran without its own approval"
DENIED = "a call ran after its denial"
CROSSED = "a call or its result went to another caller"
UNTRUE = "a caller was told what is not so"
LIVE = "a live call was taken to be in doubt"
BLOCKED = "a call is blocked, and not listed"

PRINCIPALS = ("ann", "bob")
# How a handler can fail: before its effect, and after it.
REFUSALS = {"refused": ToolError, "undelivered": NotDelivered, "unsent": OutcomeUnknown}
MISHAPS = {"lost": OutcomeUnknown, "raises": KeyError, "garbled": ToolResultInvalid}
FATES = ["ok", "refused", "undelivered"] * 3 + ["unsent", "garbled", "garbled", *MISHAPS]
BEFORE, AFTER = IN_HANDLER
HELD, STARTED = "after take", "after start"


class Plan(NamedTuple):
    """What is to become of a worker."""

    fate: str = "ok"
    stops: tuple = ()
    stalls: bool = False
    """It renews no lease while it is at a stop."""
    times_out: bool = False
    is_async: bool = False


@dataclass(eq=False)
class Call:
    number: int
    principal: str
    run: str = "a"
    id: str = "1"
    n: int = 1
    approved: set = field(default_factory=set)
    """The values of `n` that its reviewer has allowed."""
    is_denied: bool = False
    is_finished: bool = False
    has_had_effect: bool = False
    keys: set = field(default_factory=set)

    @property
    def result(self):
        return f"result of call {self.number}"


class Attempt(Worker):
    """A worker that is started to make one call, or to invoke a graph once."""

    call = error = None
    has_been_silent = has_reached_handler = is_written_off = is_heard = False

    def __init__(self, world, principal, plan):
        options = {"principal": lambda _: principal, "hooks": [Hook(on_error=self._note)]}
        super().__init__(world.stage, plan.stops, approval=world.approver(), **options)
        self.world, self.principal, self.plan = world, principal, plan
        self.name = f"worker {len(world.workers + world.crashed)}"
        self.finished_before = {call for call in world.calls if call.is_finished}

    def _note(self, call, error):
        self.error = error  # A graph gets only its text.

    @property
    def is_live(self):
        return self.place in IN_HANDLER and not (self.has_been_silent or self.has_timed_out)


class World:
    """One short story about one tool and a few calls, so that they often meet."""

    def __init__(self, stage, random, reached, **policy):
        self.stage, self.random, self.reached = stage, random, reached
        self.name = f"act_{uuid.uuid4().hex}"
        self.policy = {
            "confirm": self.chance(self.gated_share),
            "once_per": ["n"] if self.chance(self.once_share) else None,
            "idempotent": self.chance(0.5),
            # Never reached, but a claim is then held for a while before it is started.
            "max_calls_per_run": 1000 if self.chance(0.7) else None,
        } | policy
        self.may_repeat = self.policy["idempotent"] and not self.policy["once_per"]
        self.calls = self.new_calls()
        self.operator = Executor(store=Connection(stage, None))
        self.workers, self.crashed = [], []
        self.claims = {}
        """The call of each, by its id."""
        self.effects = []
        """The call and the `n` of each, except those that the operator has written off."""
        self.done_keys, self.broken = set(), []
        self.story = [f"{type(self).__name__} {self.policy}"]

    def moves(self):
        """Each with its weight."""
        return {
            self.make_a_call: 5,
            self.overtake: 5,
            self.outlast_a_caller: 3,
            self.review: 6 if self.policy["confirm"] else 0,
            self.let_one_go_on: 3,
            self.let_time_pass: 2,
            self.operate: 2,
            self.have_bad_luck: 2,
            self.reconnect: 1,
        }

    def play(self):
        moves = self.moves()
        try:
            self.begin()
            for move in self.random.choices([*moves], [*moves.values()], k=self.steps):
                move()
            self.wind_up()
        finally:
            for worker in self.workers + self.crashed:
                worker.kill()

    def begin(self):
        self.overtake()

    def chance(self, share):
        return self.random.random() < share

    def require(self, holds, promise):
        """It does not raise, since the runtime would take that for a handler's failure."""
        if not holds:
            self.broken.append(promise)
            self.tell("BROKEN:", promise)

    def tell(self, *words):
        self.story.append(" ".join(map(str, words)))

    # Workers.

    def any_plan(self):
        fate, stalls = self.random.choice(FATES), self.chance(0.5)
        if self.chance(0.1):
            return Plan(fate, (self.random.choice(IN_HANDLER),), stalls, times_out=True)
        places = [BEFORE, BEFORE, AFTER, HELD, HELD, STARTED, self.random.randint(1, 9)]
        stops = tuple(self.random.sample(places, self.random.randint(0, 2)))
        return Plan(fate, stops, stalls, is_async=self.chance(0.1))

    def any_call(self):
        unfinished = [call for call in self.calls if not call.is_finished]
        return self.random.choice(unfinished if unfinished and self.chance(0.7) else self.calls)

    def make_a_call(self):
        self.make(self.any_call(), self.any_plan())

    def overtake(self):
        """A worker stalls, and comes back too late. Single moves would seldom line up so."""
        call, place = self.any_call(), self.random.choice([STARTED, *[HELD] * 3, *[BEFORE] * 4])
        fate = "ok" if self.chance(0.5) else self.random.choice(FATES)
        first = self.make(call, Plan(fate, (place,), stalls=True))
        if first.place is None:
            return
        self.let_time_pass()
        if self.chance(0.3 if self.may_repeat else 0.8):
            self.operate()
        plan = self.any_plan()
        if self.chance(0.7):  # Leave the claim in each state that the first could spoil.
            stopped = [Plan(stops=(HELD,)), Plan(stops=(AFTER,))]
            plan = self.random.choice([Plan("refused"), Plan("lost"), *stopped])
        self.make(self.any_call() if self.chance(0.2) else call, plan)
        self.go_on(first)

    def outlast_a_caller(self):
        """A handler runs on after a timeout or a cancellation."""
        fates = ["refused"] * 2 if self.may_repeat else ["undelivered"] * 2 + ["garbled"]
        fate = self.random.choice(["ok", "refused", *fates])
        times_out = self.chance(0.75)
        plan = Plan(fate, (BEFORE,), times_out=times_out, is_async=not times_out)
        if (worker := self.make(self.any_call(), plan)).can_be_cancelled:
            self.reached["a cancellation"] += 1
            self.tell(f"{worker.name} is cancelled")
            worker.cancel()
            self.let_time_pass()
        if worker.place is not None:
            self.go_on(worker)

    def send(self, work, principal, what, plan):
        """Start a worker. `work` makes its function, from it and its tool."""
        worker = Attempt(self, principal, plan)
        timeout = worker.timeout() if plan.times_out else None
        tool = spec(partial(self.handle, worker), self.name, timeout=timeout, **self.policy)
        self.workers.append(worker)
        self.tell(f"{worker.name}, as {principal}: {what}, {plan}")
        worker.start(work(worker, tool))
        self.watch(worker)
        return worker

    def watch(self, worker):
        self.claims |= dict.fromkeys(worker.connection.claims, worker.call)
        self.tell(f"  {worker.name}:", f"stop {worker.place}, outcome {worker.outcome!r:.150}")
        is_expected = isinstance(worker.outcome, CallError) or worker.connection.is_down
        if isinstance(worker.outcome, Exception) and not is_expected:
            raise worker.outcome

    def handle(self, worker, arguments, context):
        call, fate, n = worker.call, worker.plan.fate, arguments["n"]
        if worker.is_dead:
            raise NotDelivered("No.")
        self.require(context.principal == call.principal, CROSSED)
        self.require(call not in worker.finished_before, TWICE)
        allowed = call.approved if self.policy["confirm"] else {call.n}
        self.require(n in allowed, DENIED if call.is_denied else UNAPPROVED)
        worker.has_reached_handler = True
        worker.stop_at(BEFORE)
        if worker.is_dead or fate in REFUSALS:
            raise REFUSALS.get(fate, NotDelivered)("No.")
        self.have_effect(worker, call, n, context.idempotency_key)
        worker.stop_at(AFTER)
        if fate in MISHAPS:
            raise MISHAPS[fate]("Gone.")
        return call.result

    def have_effect(self, worker, call, n, key):
        self.require(all(key not in each.keys for each in self.calls if each is not call), CROSSED)
        is_repeat = self.may_repeat and key in call.keys  # Its server knows it by its key.
        call.has_had_effect, call.keys = True, call.keys | {key}
        self.done_keys.add(n)
        self.reached["an edited effect"] += n != call.n
        if is_repeat or worker.is_written_off:
            return
        self.require(all(each is not call for each, _ in self.effects), TWICE)
        if self.policy["once_per"]:
            self.require(all(each != n for _, each in self.effects), KEY_TWICE)
        self.effects.append((call, n))

    def hear(self, worker, reply):
        """Judge what a call gave to its caller."""
        call, error = worker.call, worker.error
        for number in re.findall(r"result of call (\d+)", str(reply)):
            source = self.calls[int(number)]
            is_quoted = isinstance(error, RunLimitExceeded)
            self.require(source.principal == worker.principal, CROSSED)
            self.require(source is call or is_quoted, CROSSED)
            self.require(source.has_had_effect, UNTRUE)
            call.is_finished |= not (is_quoted or worker.connection.is_down)
        if isinstance(error, ApprovalDenied):
            self.require(call.is_denied, UNTRUE)
            self.reached["a denial"] += 1
            call.approved.clear()
        if isinstance(error, RunLimitExceeded) and "already done" in str(error):
            self.require({call.n, *call.approved} & self.done_keys, UNTRUE)
            self.reached["a used once_per key"] += 1

    def waiting(self):
        return [worker for worker in self.workers if worker.place is not None]

    def crash(self, worker):
        self.workers.remove(worker)
        self.crashed.append(worker)

    def go_on(self, worker):
        self.reached["a return after a release"] += worker.is_written_off
        worker.go_on()
        self.reached["a return after a takeover"] += "Another worker took" in str(worker.error)
        self.watch(worker)

    def let_one_go_on(self):
        if waiting := self.waiting():
            self.go_on(self.random.choice(waiting))

    def let_time_pass(self):
        """More than a lease in all, but less between two renewals."""
        self.tell("time passes")
        for _ in range(2):
            self.stage.now += 0.6 * LEASE
            for worker in self.workers:
                if worker.connection.is_down or (worker.plan.stalls and worker.place is not None):
                    worker.has_been_silent = True
                else:
                    worker.renew_leases()
        if any(worker.is_live for worker in self.workers):
            self.reached["a slow live call"] += 1
            self.listed()

    def have_bad_luck(self):
        if not (waiting := self.waiting()):
            return
        worker = self.random.choice(waiting)
        luck = self.random.choice(["a crash", "an outage", "a lost reply"])
        self.tell(f"{worker.name} has {luck}")
        self.reached[luck] += 1
        if luck == "a crash":
            self.crash(worker)
        else:
            worker.connection.is_down |= luck == "an outage"
            worker.connection.loses_next_reply = luck == "a lost reply"
            self.go_on(worker)

    def reconnect(self):
        self.tell("the store is back")
        for worker in self.workers:
            worker.connection.is_down = worker.connection.loses_next_reply = False
            worker.write_backlog()

    # The operator.

    def listed(self):
        ids = [each.id for each in self.operator.unsettled() if each.tool == self.name]
        for claim in ids:
            self.require(not self.is_live(self.claims[claim]), LIVE)
        return ids

    def is_live(self, call):
        return any(worker.is_live and worker.call is call for worker in self.workers)

    def operate(self):
        """Mostly on what is listed, but a failed call can be settled too, and a live one cannot."""
        listed = self.listed()
        if claims := (listed if listed and self.chance(0.8) else [*self.claims]):
            claim = self.random.choice(claims)
            self.require(self.resolve(claim) or claim not in listed, BLOCKED)

    def resolve(self, claim):
        """Say what has happened so far. Return whether the runtime accepts that."""
        call = self.claims[claim]
        try:
            if call.has_had_effect:
                self.operator.settle(claim, result=call.result)
            else:
                self.operator.release(claim)
        except LookupError:
            return False
        self.tell(f"call {call.number} is", "settled" if call.has_had_effect else "released")
        self.require(self.may_repeat or not self.is_live(call), LIVE)
        call.is_finished |= call.has_had_effect
        if not call.has_had_effect:
            self.reached["a release"] += 1
            # Nothing can stop a worker that had started. If it comes back, the operator was wrong.
            for worker in self.waiting():
                worker.is_written_off |= worker.call is call and "start" in worker.connection.events
        return True

    # The end.

    def wind_up(self):
        """Once the operator has been through the list, every call must be able to end."""
        self.reconnect()
        while waiting := self.waiting():
            self.go_on(waiting[0])
        self.let_time_pass()
        for claim in self.listed():
            self.require(self.resolve(claim), BLOCKED)
        self.require(not self.listed(), BLOCKED)
        for call in self.calls:
            worker = self.see_through(call)
            error, reply = worker.error, worker.outcome
            has_result = isinstance(reply, str) and reply.endswith(call.result)
            is_used = isinstance(error, RunLimitExceeded) and "already done" in str(error)
            has_failed = isinstance(error, ToolError | ToolResultInvalid | ApprovalDenied)
            self.require(has_result or is_used or has_failed, BLOCKED)
            if not self.may_repeat and any(each is call for each, _ in self.effects):
                self.require(has_result or isinstance(error, ToolResultInvalid), UNTRUE)

    def decide(self, call, *, is_lucky=False):
        """Return the reviewer's verdict, and the `n` that it allows."""
        verdict = (
            "approve" if is_lucky else self.random.choice(["approve", "approve", "edit", "reject"])
        )
        n = 3 - call.n if verdict == "edit" else call.n
        return verdict, n

    def note_decision(self, call, verdict, n):
        if verdict == "reject":
            call.is_denied = True
        else:
            call.approved.add(n)


class Code(World):
    """Calls from plain code, with deferred approvals."""

    steps, gated_share, once_share, approver = 7, 0.3, 0.4, DeferredApproval

    def __init__(self, stage, *given, **policy):
        super().__init__(stage, *given, **policy)
        self.reviewer, self.decided = DeferredApproval(stage.store), []

    def new_calls(self):
        """Each differs from the first in just one thing."""
        others = [{"principal": "bob"}, {"run": "b"}, {"id": "2"}, {"n": 2}]
        count = self.random.randint(1, 2) if self.policy["once_per"] else self.random.randint(0, 1)
        fields = [{}, *self.random.sample(others, count)]
        return [Call(number, **{"principal": "ann"} | each) for number, each in enumerate(fields)]

    def make(self, call, plan):
        given = {"args": {"n": call.n}, "context": in_run(self.name + call.run, call.id)}

        def work(worker, tool):
            def plain():
                return worker.executor.run_sync(self.name, **given)

            async def asynchronous():
                return await worker.executor.run(self.name, **given)

            worker.call = call
            worker.executor.registry.add(tool)
            return asynchronous if plan.is_async else plain

        return self.send(work, call.principal, f"call {call.number}", plan)

    def watch(self, worker):
        super().watch(worker)
        if worker.outcome is not None and not worker.is_heard:
            worker.is_heard = True
            self.hear(worker, worker.outcome)

    def requests(self):
        calls = {(self.name + c.run, c.id, c.principal, c.n): c for c in self.calls}
        mine = [each for each in self.reviewer.pending() if each.name == self.name]
        return {calls[r.run_id, r.call_id, r.principal, r.args["n"]]: r.id for r in mine}

    def review(self):
        for request_id in self.decided[-1:]:  # An old page is sent again, and must decide nothing.
            with suppress(LookupError):
                self.reviewer.approve(request_id)
        if requests := self.requests():
            call = self.random.choice([*requests])
            self.answer(call, requests[call])

    def answer(self, call, request_id, *, is_lucky=False):
        verdict, n = self.decide(call, is_lucky=is_lucky)
        self.tell(f"call {call.number} gets {verdict}")
        self.note_decision(call, verdict, n)
        self.decided.append(request_id)
        if verdict == "reject":
            self.reviewer.deny(request_id)
        else:
            self.reviewer.approve(request_id, edited_args={"n": n} if verdict == "edit" else None)

    def see_through(self, call):
        worker = self.make(call, Plan())
        if isinstance(worker.outcome, ApprovalPending) and (asked := self.requests().get(call)):
            self.answer(call, asked, is_lucky=True)
            worker = self.make(call, Plan())
        return worker


class State(TypedDict):
    to_do: list[int]
    messages: list


@cache
def agent():
    """It makes the calls that its input names, and takes a break between two of them.

    They all have one id and the same arguments, so only their messages tell them apart.
    """

    def model(state, runtime):
        name, number = runtime.context.world.name, state["to_do"][0]
        message = AIMessage("", tool_calls=[request(name, {"n": 1})], id=f"{name}-{number}")
        return {"messages": [message]}

    def tools(state, runtime):
        runtime.context.world.use_tool(runtime.context, state)
        return {"to_do": state["to_do"][1:]}

    graph = StateGraph(State).add_sequence([model, tools]).add_node("rest", lambda _: {})
    graph.add_edge(START, "model").add_edge("rest", "model")
    graph.add_conditional_edges("tools", lambda state: "rest" if state["to_do"] else END)
    return graph.compile(interrupt_before=["rest"])


class Thread(World):
    """Calls from one thread of a graph, which two principals can reach."""

    steps, gated_share, once_share, approver = 10, 0.75, 0.2, InterruptApproval

    def __init__(self, *given):
        super().__init__(*given)
        self.graph = agent().copy({"checkpointer": InMemorySaver()})
        self.config, self.answers, self.questions = on_thread(self.name), [], []

    def new_calls(self):
        return [Call(0, "ann"), Call(1, "ann"), Call(2, self.random.choice(PRINCIPALS))]

    def invoke(self, given, principal, plan, config=None):
        def work(worker, tool):
            def run():
                state = self.graph.invoke(given, config or self.config, context=worker)
                for each in state.get("__interrupt__", ()):
                    self.require(worker.principal == worker.call.principal, CROSSED)
                    self.questions.append((worker.call, each.id))
                    return each
                return worker.reply

            worker.reply = None
            worker.tool = structured_tool(tool, executor=worker.executor)
            return run

        what = f"{given} {'from an earlier checkpoint' if config else ''}"
        return self.send(work, principal, what, plan)

    def use_tool(self, worker, state):
        worker.call = self.calls[state["to_do"][0]]
        worker.reply = worker.tool.invoke(state["messages"][-1].tool_calls[0]).content
        self.hear(worker, worker.reply)

    def make(self, call, plan):
        return self.invoke({"to_do": [call.number]}, call.principal, plan)

    def whoever(self, call):
        return call.principal if self.chance(0.75) else self.random.choice(PRINCIPALS)

    def moves(self):
        return super().moves() | {
            self.make_a_call: 1,
            self.overtake: 2,
            self.outlast_a_caller: 1,
            self.make_two_calls: 1,
            self.answer_again: 2,
            self.resume: 2,
            self.replay: 1,
            self.send_anothers_message: 2,
        }

    def begin(self):
        if self.chance(0.85):
            self.make_two_calls()

    def make_two_calls(self):
        """An answer or a resume for the first call can then meet the second."""
        asked = len(self.questions)
        self.invoke({"to_do": [0, 1]}, "ann", Plan() if self.chance(0.8) else self.any_plan())
        if len(self.questions) > asked:
            self.answer(*self.questions[-1], Plan())
        if self.chance(0.5):
            self.invoke(None, "bob", Plan())
        if self.chance(0.8):
            self.invoke(None, "ann", Plan())
            self.answer_again(Plan())

    def resume(self):
        if self.graph.get_state(self.config).next:
            self.invoke(None, self.random.choice(PRINCIPALS), self.any_plan())

    def replay(self):
        history = self.graph.get_state_history(self.config)
        if before := next((each for each in history if each.next == ("tools",)), None):
            principal = self.whoever(self.calls[before.values["to_do"][0]])
            self.invoke(None, principal, self.any_plan(), before.config)

    def send_anothers_message(self):
        """As new input, so it is no resume, and only the claim knows whose call it is."""
        if self.claims:
            call = self.random.choice([*self.claims.values()])
            other = next(each for each in PRINCIPALS if each != call.principal)
            self.invoke({"to_do": [call.number]}, other, self.any_plan())

    def review(self):
        if self.questions:
            self.answer(*self.questions[-1], self.any_plan())

    def answer_again(self, plan=None):
        if self.answers:
            self.reached["a duplicate answer"] += 1
            self.invoke(*self.random.choice(self.answers[-2:]), plan or self.any_plan())

    def answer(self, call, question_id, plan, *, is_lucky=False):
        verdict, n = self.decide(call, is_lucky=is_lucky)
        plain = {"type": verdict} | ({"edited_action": {"args": {"n": n}}} if n != call.n else {})
        forms = [plain | {"question_id": question_id}] * 2
        if not is_lucky:
            # A stock front end names no question, which can only do for the thread's first.
            forms += [{question_id: plain}, *([plain] * 2 if len(self.questions) == 1 else [])]
        given = Command(resume=self.random.choice(forms))
        principal = call.principal if is_lucky else self.whoever(call)
        if principal == call.principal:
            self.note_decision(call, verdict, n)
            self.answers.append((given, principal))
        return self.invoke(given, principal, plan)

    def see_through(self, call):
        asked = len(self.questions)
        worker = self.make(call, Plan())
        if len(self.questions) > asked:
            worker = self.answer(*self.questions[-1], Plan(), is_lucky=True)
        return worker


def broken_by_sessions(random):
    """Under the default executor, unrelated sessions make calls that look just alike."""
    effects, thread = Counter(), on_thread(uuid.uuid4().hex)

    def session(name, arguments, context):
        effects[name] += 1
        return name

    tools = {name: structured_tool(spec(partial(session, name))) for name in ("one", "two")}
    broken = []
    for name in random.choices([*tools], k=3):
        if tools[name].invoke(request("act", {}), thread).content != name:
            broken.append(CROSSED)
        if effects[name] > 1:
            broken.append(TWICE)
    return broken


def explore(stage, seed, examples, reached):
    """Yield each promise that is broken, with the story of how."""
    for number in range(examples):
        random = Random(f"{seed} {number}")
        world = (Thread if number % 6 == 5 else Code)(stage, random, reached)
        world.play()
        for promise in world.broken:
            yield promise, "\n".join([f"Example {number}:", *world.story])
        for promise in broken_by_sessions(random):
            yield promise, f"Example {number}: under the default executor."
