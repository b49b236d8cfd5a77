"""A result goes to the model as JSON text, and to `call` as a typed value."""

import dataclasses
import datetime
import decimal
import enum

import pytest
from langchain.agents import create_agent
from pydantic import BaseModel
from toolmint.runtime import Model, ToolResultInvalid

from support import INTEGER, obj, request, scripted, tool


class Colour(enum.Enum):
    RED = "red"


class Stamp(BaseModel):
    day: datetime.date


class Sparse(Model):
    note: str | None = None


@dataclasses.dataclass
class Price:
    amount: decimal.Decimal


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ("as it is", "as it is"),
        (None, "null"),
        ([], "[]"),
        (["é"], '["é"]'),
        ([{"type": "file", "name": "a"}], '[{"type":"file","name":"a"}]'),
        ({"colour": Colour.RED, 1: (2,)}, '{"colour":"red","1":[2]}'),
        ([Stamp(day=datetime.date(2024, 1, 31))], '[{"day":"2024-01-31"}]'),
        (Price(decimal.Decimal("0.10")), '{"amount":"0.10"}'),
        (Price([Sparse(), float("inf")]), '{"amount":[{},"inf"]}'),
        ({1: Sparse()}, '{"1":{}}'),
        ({"ratio": float("nan")}, '{"ratio":"nan"}'),
    ],
)
def test_what_the_model_reads(one, result, text):
    built = one({})
    built.session.result = result
    assert (built.reply({}).content, built.reply({}).status) == (text, "success")


def test_call_returns_the_typed_result(build):
    row = obj(["rowCount"], rowCount=INTEGER)
    rows = {"type": "array", "items": row}
    built = build([tool("row", outputSchema=row), tool("rows", outputSchema=rows)])
    built.session.result = {"rowCount": 2}
    assert built.toolkit.row.call(built.module("row").RowArgs()).row_count == 2
    built.session.result = [{"rowCount": 3}]
    assert built.toolkit.rows.call(built.module("rows").RowsArgs())[0].row_count == 3
    with pytest.raises(TypeError, match="takes a RowsArgs, not a RowArgs"):
        built.toolkit.rows.call(built.module("row").RowArgs())


def test_a_result_that_breaks_its_schema_is_not_blamed_on_the_arguments(build, caplog):
    built = build(tool(outputSchema=obj(["n"], n=INTEGER)))
    built.session.result = {"n": "secret"}
    agent = create_agent(scripted([request("act", {})]), [built.tool])
    reply = agent.invoke({"messages": []})["messages"][1]
    assert (reply.status, reply.content) == ("success", '{"n":"secret"}')
    assert caplog.messages == ["The result of act breaks its output schema at n"]
    with pytest.raises(ToolResultInvalid) as caught:
        built.tool.call(built.tool.args_model())
    assert caught.value.result == {"n": "secret"}
