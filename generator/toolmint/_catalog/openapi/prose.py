"""A description's HTML as plain text, which costs a model fewer tokens. Markdown stays."""

import html
import re

_CODE = re.compile(r"(```.*?```|`[^`\n]*`)", re.DOTALL)
_TAG = re.compile(r"<(/?)([a-z][a-z1-6]*)(?:\s[^<>]*)?/?>", re.IGNORECASE)
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_BLOCKS = "blockquote details div dl h1 h2 h3 h4 h5 h6 ol p pre summary table ul".split()
_INLINE = "a abbr b em font i kbd small span strong sub tbody thead u var".split()
_IN_PLACE_OF = {
    **dict.fromkeys(_BLOCKS, ("\n\n", "\n\n")),
    **dict.fromkeys(_INLINE, ("", "")),
    **dict.fromkeys(("br", "dd", "dt", "hr", "tr"), ("\n", "")),
    **dict.fromkeys(("td", "th"), ("", " ")),
    **dict.fromkeys(("code", "tt"), ("`", "`")),
    "img": ("", ""),
    "sup": ("^", ""),
    "li": ("\n- ", ""),
}
"""What stands for a tag that opens, and for one that closes."""
_NEED_NO_END = {"br", "hr", "img", "li", "p"}


def plain_text(text: str) -> str:
    """Only a tag that is closed counts, so a placeholder such as `<code>` or `<name>` stays."""
    if "<" not in text and "&" not in text:
        return text
    pieces = _CODE.split(text)
    closed = {name.lower() for each in pieces[::2] for slash, name in _TAG.findall(each) if slash}
    tags = (closed | _NEED_NO_END) & _IN_PLACE_OF.keys()

    def replaced(tag: re.Match[str]) -> str:
        return _IN_PLACE_OF[name][bool(tag[1])] if (name := tag[2].lower()) in tags else tag[0]

    prose = [_TAG.sub(replaced, each) for each in pieces[::2]]
    if prose != pieces[::2]:
        prose = [
            re.sub(r"\n{3,}", "\n\n", re.sub(r"(?<![ \t])[ \t]+\n", "\n", each)) for each in prose
        ]
    pieces[::2] = [_ENTITY.sub(lambda entity: html.unescape(entity[0]), each) for each in prose]
    plain = "".join(pieces)
    return text if plain == text else plain.strip()
