"""What a media type says about the data in it."""

import re

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
JSON, BYTES = "application/json", "application/octet-stream"

_JSON = re.compile(r"[^/]+/((.*\+|x-)?json|x-amz-json-[\d.]+)")
_TEXT_FORMATS = "xml|yaml|toml|javascript|ndjson|jsonl|json-seq|graphql|sql|jwt|www-form-urlencoded"
_TEXT = re.compile(rf"text/.*|[^/]+/(.*\+|x-)?({_TEXT_FORMATS})")
_CHARSET = re.compile(r';\s*charset\s*=\s*"?([^\s";]+)', re.IGNORECASE)


def essence(media_type: str) -> str:
    """The type without its parameters."""
    return media_type.partition(";")[0].strip().lower()


def charset_of(media_type: str) -> str | None:
    found = _CHARSET.search(media_type)
    return found[1] if found else None


def is_json(media_type: str) -> bool:
    return bool(_JSON.fullmatch(essence(media_type)))


def is_text(media_type: str) -> bool:
    return is_json(media_type) or bool(_TEXT.fullmatch(essence(media_type)))


def may_be_json(media_type: str) -> bool:
    return is_json(media_type) or essence(media_type) in ("*/*", "application/*")


def concrete(media_type: str, otherwise: str) -> str:
    """A request must name one type, where a description may give a range or a list."""
    is_one = re.fullmatch(r"[\w.+-]+/[\w.+-]+([ \t]*;[ -~]*)?", media_type.strip(), re.ASCII)
    return media_type.strip() if is_one else otherwise
