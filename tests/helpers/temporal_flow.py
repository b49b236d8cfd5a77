"""A workflow that runs a graph, and waits for a signal at each of its questions."""

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from temporalio import workflow
from temporalio.langgraph import graph


@workflow.defn
class Flow:
    def __init__(self):
        self.answers = []

    @workflow.signal
    def answer(self, answer):
        self.answers.append(answer)

    @workflow.run
    async def run(self, name):
        app = graph(name).compile(checkpointer=InMemorySaver())
        thread = {"configurable": {"thread_id": workflow.info().workflow_id}}
        state = await app.ainvoke({"order": "A-17"}, thread)
        while "__interrupt__" in state:
            await workflow.wait_condition(lambda: self.answers)
            state = await app.ainvoke(Command(resume=self.answers.pop(0)), thread)
        return state
