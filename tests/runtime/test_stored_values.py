"""Pickles and checkpoints name a class by its module, so the released modules must stay."""

import pickle

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from toolmint import runtime

RELEASED_MODULES = {
    "_approval": ["ApprovalRequest", "Decision"],
    "_context": ["CallContext"],
    "_errors": ["ApprovalPending", "ToolError"],
    "_hooks": ["Answer"],
    "_policy": ["Policy"],
    "_rich": ["RichResult"],
    "_settling": ["UnsettledCall"],
    "_store": ["LedgerEntry"],
}
RICH_RESULT = b"\xc7\x2a\x02\x93\xb6toolmint.runtime._rich\xaaRichResult\x81\xa4data\x07"


@pytest.mark.parametrize("module", RELEASED_MODULES)
def test_a_class_is_found_where_it_was(module):
    for name in RELEASED_MODULES[module]:
        pickled = f"ctoolmint.runtime.{module}\n{name}\n.".encode()
        assert pickle.loads(pickled) is getattr(runtime, name)


def test_a_checkpoint_that_holds_a_rich_result_opens():
    assert JsonPlusSerializer().loads_typed(("msgpack", RICH_RESULT)) == runtime.RichResult(data=7)
