"""PyYAML may be installed with libyaml or without. Which parser reads a file must not show."""

import json
import random

import pytest
import yaml
from toolmint._documents import limits
from toolmint._documents.json_parser import Unparsable, repeated_keys
from toolmint._documents.yaml_parser import parse_yaml

PIECES = [
    *"ab1~   \n\n:-?,[]{}'\"#|>\\%é\r\t",
    *("\n ", "\n  ", ": ", "a: ", "- ", "? ", ", ", "'q'", '"q"', " #", "|-\n", ">+\n", "|1\n"),
    *("&x ", "&x", "*x", "! ", "!!str ", "<<", "--- ", "...", "\r\n", "\x85", "\u2028"),
]
FRAMES = ["@", "k: @", "k: [@]", "{@}", "k: |\n @\nj: 1", 'k: "@"', "- &x {a: 1}\n- @"]


@pytest.fixture(params=["libyaml", "python"])
def either_parser(request, monkeypatch):
    monkeypatch.setattr(yaml, "__with_libyaml__", request.param == "libyaml")


def refusal(text):
    with pytest.raises(Unparsable) as caught:
        parse_yaml(text)
    return caught.value.problem[1]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[no, 1_000, 0o17, 010, 0x1F, 1e3, '1', ~]", ["no", "1_000", 15, 10, 31, 1e3, "1", None]),
        ("{1: a, null: b, .inf: c, '<<': d}", {"1": "a", "null": "b", ".inf": "c", "<<": "d"}),
        ("[&a 1, *a, &a [&a 2], *a]", [1, 1, [2], 2]),
        ("[&a 010, {*a : x}, {&b 1: x}, *b]", [10, {"010": "x"}, {"1": "x"}, 1]),
        ("{b: 0, <<: [{a: 1, b: 1}, {a: 2, c: 2}]}", {"a": 1, "c": 2, "b": 0}),
        ("[!!str 1, !!float 1, !!timestamp 2024-01-31]", ["1", 1.0, "2024-01-31"]),
        ('"\\ud83d\\ude00": "\\ud83d\\ude00"', {"\U0001f600": "\U0001f600"}),
        ("{on: off, y: 2024-01-31, at: 12:30}", {"on": "off", "y": "2024-01-31", "at": "12:30"}),
        ("- ::1\n- a?b\n- [a:b, http://a/b]", ["::1", "a?b", ["a:b", "http://a/b"]]),
        ("a: |\n  \tindented\n", {"a": "\tindented\n"}),
        ("%YAML 1.2\n---\na:\n---\n", {"a": None}),
    ],
)
def test_values(either_parser, text, value):
    assert json.dumps(parse_yaml(text)) == json.dumps([value])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("é: 1\nb: *c", "line 2, column 4, near \"b: *c\": found undefined alias 'c'"),
        ("é: 1\nb: &a:b 1", "line 2, column 4"),
        ("- &a?b 1", "an anchor's name"),
        ("- &pet.name 1", "invalid YAML at line 1"),
        ("&a [1]\n---\n*a", "undefined alias"),
        ("a: 1\n[b]: 2", "line 2: JSON cannot hold a key that is a list or a mapping"),
        ("a: 1\n<<: 2", "line 2: JSON cannot hold a merge of something other than a mapping"),
        ("a: !!int one", "line 1: JSON cannot hold the tag tag:yaml.org,2002:int"),
        ("a: .inf\nb: [", "invalid YAML at line 2"),
        ('a: "\\UFFFFFFFF"', "invalid YAML"),
        ('a: "\\U00110000"', "invalid YAML"),
        ("%YAML 1.9\n---\na: 1", "invalid YAML"),
    ],
)
def test_refusals(either_parser, text, message):
    assert message in refusal(text)


@pytest.mark.parametrize("valid", ["a:\tb", 'a: "\\ud83d\\ude00"'])
def test_an_error_is_not_blamed_on_what_only_one_parser_refuses(valid):
    assert "invalid YAML at line 3" in refusal(f"{valid}\nb: 1\nc: ]")


def test_a_key_is_repeated_only_if_it_is_written_twice(either_parser):
    [value] = parse_yaml("a: {<<: {x: 1}, x: 2}\nb: {1: x, '1': y}")
    assert list(repeated_keys(value, ())) == [(("b",), "1")]


@pytest.mark.parametrize("level", ["[", "{a: ", "- ", "? ", "&a [*a, "])
def test_endless_nesting_is_not_followed(level):
    with pytest.raises(RecursionError):
        parse_yaml(level * 100_000)


@pytest.mark.parametrize("shared", ["@", "[@]", "{@: 1}"])
def test_long_text_counts_for_each_alias(either_parser, monkeypatch, shared):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    text = f"- &a {shared.replace('@', 'x' * 90)}\n"
    assert parse_yaml(text + "- *a\n" * 9)
    assert "aliases" in refusal(text + "- *a\n" * 11)


def test_everyday_yaml_does_not_need_the_slow_parser(monkeypatch):
    monkeypatch.setattr(yaml, "BaseLoader", None)
    text = "---\na: &a\n  b: >-\n    **Bold:** é\n  c:\nd: [*a, '', {e: \"\\n\"}]\r\n---\n"
    assert parse_yaml(text)[0]["d"] == [{"b": "**Bold:** é", "c": None}, "", {"e": "\n"}]


def test_the_parsers_agree_on_random_text(monkeypatch):
    pick = random.Random(0)
    for _ in range(10_000):
        text = pick.choice(FRAMES).replace("@", "".join(pick.choices(PIECES, k=pick.randint(1, 7))))
        try:
            with monkeypatch.context() as patch:
                patch.setattr(yaml, "__with_libyaml__", False)
                expected = parse_yaml(text)
        except (Unparsable, RecursionError):
            continue
        assert repr(parse_yaml(text)) == repr(expected), text
