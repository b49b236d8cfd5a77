"""The argument `body` as the bytes of a request."""

import re
from collections.abc import Iterator
from dataclasses import replace
from os import urandom
from typing import Any, NamedTuple
from urllib.parse import quote

from toolmint._media import BYTES, charset_of, concrete, is_json

from ._operation import Body, FormField
from ._styles import Escaping, pairs, require_members
from ._values import Names, Unsendable, at, compact, encoded, escaped, from_base64, spelled

_BOUNDARY = re.compile(r";\s*boundary=[^;]*", re.IGNORECASE)
# Servers disagree on how these are escaped in the name of a part.
_NOT_IN_A_NAME = re.compile(r'[\x00-\x1f\x7f"\\]')


class Content(NamedTuple):
    type: str
    data: bytes


class _FormPart(NamedTuple):
    name: str
    data: bytes
    type: str | None = None
    file_name: str | None = None
    is_escaped: bool = False


def content_of(body: Body, value: Any) -> Content:
    files = [name for name, field in body.fields.items() if field.is_binary]
    if (
        body.without_files
        and isinstance(value, dict)
        and all(value.get(each) in (None, []) for each in files)
    ):
        kind = "json" if is_json(body.without_files) else "form"
        body = replace(body, type=body.without_files, kind=kind)
    charset = charset_of(body.type)
    match body.kind:
        case "json":
            return Content(body.type, _json(value, charset))
        case "text":
            return Content(body.type, encoded(spelled(value), charset))
        case "binary":
            file = _file("", value, body.type)
            return Content(file.type or body.type, file.data)
        case "form":
            fields = (_in_form(part, charset) for part in _parts(body, value))
            return Content(body.type, "&".join(fields).encode())
    boundary = urandom(16).hex()
    parts = (_in_multipart(part, boundary) for part in _parts(body, value))
    data = b"".join([*parts, f"--{boundary}--\r\n".encode()])
    return Content(f"{_BOUNDARY.sub('', body.type)}; boundary={boundary}", data)


def _json(value: Any, charset: str | None) -> bytes:
    is_utf8 = charset is None or charset.lower() == "utf-8"
    return encoded(compact(value, only_ascii=not is_utf8), charset)


def _parts(body: Body, value: Any) -> Iterator[_FormPart]:
    if not isinstance(value, dict):
        raise Unsendable("it is sent as a form, so it must be an object")
    names = Names([*body.fields, *value])
    for name, member in value.items():
        with at(name):
            for part in _parts_of(body, name, member):
                names.claim(name, part.name)
                if body.kind == "multipart" and _NOT_IN_A_NAME.search(part.name):
                    raise Unsendable("a name here cannot hold a quote, a backslash or a line break")
                yield part


def _parts_of(body: Body, name: str, value: Any) -> Iterator[_FormPart]:
    field, charset = body.fields.get(name, FormField()), charset_of(body.type)
    items = value if isinstance(value, list) else [value]
    has_files = field.is_binary and any(map(_is_file, items))
    if field.styled and not has_files:
        require_members(value)
        is_form = body.kind == "form"
        escaping = Escaping(is_form, field.styled.allow_reserved, charset)
        for key, text in pairs(field.styled, value, escaping):
            yield _FormPart(key, encoded(text, None if is_form else charset), is_escaped=is_form)
    elif field.type and is_json(field.type) and not field.is_binary:
        yield _FormPart(name, _json(value, charset_of(field.type) or charset), field.type)
    elif isinstance(value, list):
        require_members(value)
        for index, item in enumerate(value):
            with at(index):
                yield _part(name, field, item, charset)
    else:
        yield _part(name, field, value, charset)


def _part(name: str, field: FormField, value: Any, charset: str | None) -> _FormPart:
    # A range or a list of types does not say which one this is.
    kind = None if re.search("[*,]", field.type or "") else field.type
    if field.is_binary and _is_file(value):
        return _file(name, value, kind or BYTES)
    if isinstance(value, list | dict) and (kind is None or field.is_binary):
        return _FormPart(name, _json(value, charset), "application/json")
    return _FormPart(name, encoded(spelled(value), charset_of(kind or "") or charset), kind)


def _is_file(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, dict) and "data" in value)


def _file(field: str, value: Any, usual_type: str) -> _FormPart:
    """It is base64 text, or an object that also has a name or a media type."""
    if not isinstance(value, dict):
        return _FormPart(field, from_base64(value), usual_type, field)
    name, kind = value.get("name") or field, value.get("media_type") or usual_type
    if _NOT_IN_A_NAME.search(name):
        raise Unsendable("a file's name cannot hold a quote, a backslash or a line break", "name")
    if concrete(kind, "") != kind:
        raise Unsendable("it must be one media type, such as image/png", "media_type")
    with at("data"):
        return _FormPart(field, from_base64(value.get("data")), kind, name)


def _in_form(part: _FormPart, charset: str | None) -> str:
    text = part.data.decode() if part.is_escaped else quote(part.data, safe="")
    return f"{escaped(part.name, charset)}={text}"


def _in_multipart(part: _FormPart, boundary: str) -> bytes:
    file_name = "" if part.file_name is None else f'; filename="{part.file_name}"'
    lines = [f"--{boundary}", f'Content-Disposition: form-data; name="{part.name}"{file_name}']
    lines += [f"Content-Type: {part.type}"] if part.type else []
    return "\r\n".join([*lines, "", ""]).encode() + part.data + b"\r\n"
