"""A description's HTML becomes plain text."""

import pytest
from toolmint._catalog.openapi.prose import plain_text

from openapi_parts import get, parameter
from support import STRING, shown, tool


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            '<p>See <a href="#x">the\nguide</a>.</p>\n\n<p>Set <code>a &lt; b</code>.</p>',
            "See the\nguide.\n\nSet `a < b`.",
        ),
        (
            "One of:<ul><li>a</li><li><b>b</b></li></ul>End<br/>here",
            "One of:\n\n- a\n- b\n\nEnd\nhere",
        ),
        ("10<sup>-9</sup> CPUs", "10^-9 CPUs"),
        ("The user&#39;s Q&amp;A", "The user's Q&A"),
    ],
)
def test_html(given, expected):
    assert plain_text(given) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Use <owner>/<table> or List<String>, if a < b > c.",
        "`<p>&amp;</p>` and\n```html\n<b>bold</b>\n```\n",
        "Like ?a=1&copy=2, or <https://example.com>, or <id>7</id>.",
    ],
)
def test_what_only_looks_like_it_stays(text):
    assert plain_text(text) == text


def test_it_holds_for_every_text_of_a_description_and_for_no_tool_list(build):
    said = {"description": "<p>Text.</p>"}
    parameters = [parameter("a", **said), parameter("b", schema=STRING | said)]
    act = build(get(parameters=parameters, **said)).tool
    texts = [act.description, *(each["description"] for each in shown(act)["properties"].values())]
    assert texts == ["Text."] * 3
    assert build(tool(**said)).tool.description == "<p>Text.</p>"
