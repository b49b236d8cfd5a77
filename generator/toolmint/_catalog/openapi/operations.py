"""Make a tool's entry of each operation, as if someone had written it in a tool list."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from toolmint._documents import limits
from toolmint._documents.files import ProjectFiles
from toolmint._json import pointer
from toolmint._problems import Report
from toolmint._text import brief
from toolmint._tools.entries import Entry, OperationInfo
from toolmint._tools.http_terms import METHODS, PLACES, VARIABLE

from . import parameters, replies
from .bodies import Bodies
from .description import Description, DescriptionError, Located, unsupported
from .parameters import Argument
from .paths import placed
from .prose import plain_text
from .request_schemas import RequestSchemas

# No method makes a write idempotent: many servers act again on a second PUT or DELETE.
_READS = ("get", "head", "query")
_METHOD = re.compile(r"[A-Za-z][A-Za-z_-]*")


class _Route(NamedTuple):
    method: str
    path: str
    item: dict[str, Located]
    """The members of the path's item, with those of the items that it refers to."""
    operation: Located

    @property
    def line(self) -> str:
        return f"{self.method.upper()} {self.path}"


def find_operations(
    document: dict[str, Any], file: Path | None, files: ProjectFiles, report: Report
) -> list[Entry]:
    """Faults of one operation stay with its entry, so that leaving it out silences them."""
    try:
        description = Description(document, file, files, report)
    except DescriptionError as fault:
        report.add(fault.code, fault.message, fault.remedy, fault.located.path)
        return []
    try:
        routes = list(_routes(description, report))
        reader = _OperationReader(description, routes)
    except DescriptionError as fault:
        _tell(replace(fault, remedy="Correct it in the description."), description, report)
        return []
    wanted = Counter(map(_name_of, routes))
    entries = []
    for route in routes:
        name = _name_of(route)
        # Neither keeps the name, or a policy that was meant for one might pass to the other.
        own = Report(report.file, name if wanted[name] == 1 else route.line)
        if wanted[name] > 1:
            message = f"{wanted[name]} operations are called {brief(name)}, so none keeps that name"
            remedy = "Give each an operationId of its own, or a name under renames."
            _tell(
                DescriptionError("name-collision", route.operation, message, remedy),
                description,
                own,
            )
        entries.append(reader.entry(route, file, own))
    reader.results.finish()
    return entries


def _routes(description: Description, report: Report) -> Iterator[_Route]:
    # Azure keeps the paths that hold a query apart.
    tables = (description.follow(description.root.at(key)) for key in ("paths", "x-ms-paths"))
    for path, located in (each for table in tables for each in table.members().items()):
        if path.startswith("x-"):
            continue
        try:
            chain = description.chain(located)
        except DescriptionError as fault:
            _tell(fault, description, report)
            continue
        item = {key: each for link in chain[::-1] for key, each in link.members().items()}
        methods = {key: each for key, each in item.items() if key in description.methods}
        more = item.get("additionalOperations", located._replace(value=None))
        for key, operation in more.members().items() if isinstance(more.value, dict) else ():
            if _METHOD.fullmatch(key):
                methods[key.lower()] = operation
            else:
                _tell(unsupported(operation, f"{brief(key)} is no method"), description, report)
        for method, operation in methods.items():
            with suppress(DescriptionError):  # It is raised again for the operation's own entry.
                operation = description.follow(operation)
            yield _Route(method, path, item, operation)
        for key in item.keys() - {*description.methods}:
            if key.lower() in METHODS or isinstance(item[key].at("responses").value, dict):
                what = f"{brief(key)} is no method that this version of OpenAPI has"
                if not key.startswith("x-"):
                    _tell(unsupported(item[key], what), description, report)


def _name_of(route: _Route) -> str:
    given = route.operation.at("operationId").value
    if isinstance(given, str | int) and str(given).strip():
        return str(given)
    words = re.findall(r"[^\W_]+", VARIABLE.sub(r" by \1 ", route.path))
    return "_".join([route.method, *(words or ["root"])])


def _tell(fault: DescriptionError, description: Description, report: Report) -> None:
    here = report.at(description.label(fault.located.file), report.tool)
    here.add(fault.code, fault.message, fault.remedy, fault.located.path)


class _OperationReader:
    def __init__(self, description: Description, routes: list[_Route]) -> None:
        self._description, self._schemas = description, RequestSchemas(description)
        self._bodies = Bodies(description, self._schemas)
        self.results = replies.Results(description)
        self._security = parameters.Security(description, [each.operation for each in routes])
        # With none at the top, they are the API's only if every operation has them.
        own = {frozenset(_urls(_servers(each))) for each in routes}
        top = _urls(description.root.at("servers"))
        self._usual_servers = set(top) or set(own.pop() if len(own) == 1 else ())

    def entry(self, route: _Route, file: Path | None, report: Report) -> Entry:
        body: dict[str, Any] = {}
        origins: dict[str, Located] = {}
        try:
            body = self._body(route, origins, report)
        except DescriptionError as fault:
            if fault.code == "left-out":
                fault = replace(fault, message=f"{route.line}: {fault.message}")
            _tell(fault, self._description, report)
        tags = route.operation.at("tags").value
        label = self._description.label
        operation = OperationInfo(
            tags=[str(tag) for tag in tags] if isinstance(tags, list) else [],
            problems=report.distinct(),
            origins={key: (label(it.file), pointer(it.path)) for key, it in origins.items()},
            named=self.results.named,
        )
        return Entry(report.tool or "", body, report.file, file, operation=operation)

    def _body(self, route: _Route, origins: dict[str, Located], report: Report) -> dict[str, Any]:
        self._description.follow(route.operation)
        lists = [*filter(None, [route.item.get("parameters")]), route.operation.at("parameters")]
        declared = parameters.declared(
            self._description, lists, self._security.hidden(route.operation)
        )
        self._schemas.repairs.clear()
        # A model would reuse a key, or make up a new one for a repeat.
        key_header = parameters.idempotency_header(declared)
        path, arguments = self._arguments(
            route, [it for it in declared if it is not key_header], report
        )
        for name, argument in arguments.items():
            for steps, located in argument.origins.items():
                origins[pointer(["inputSchema", "properties", name, *steps])] = located
        http: dict[str, Any] = {"method": route.method.upper(), "path": path}
        wires = {name: each.wire for name, each in arguments.items() if "in" in each.wire}
        if wires:
            http["parameters"] = {name: _short(wire, name) for name, wire in wires.items()}
        if len(wires) < len(arguments):
            http["body"] = arguments["body"].wire
        if key_header:
            http["idempotency_header"] = key_header.value["name"]
            if parameters.takes_uuid(key_header, self._description):
                http["idempotency_format"] = "uuid"
        asked, result = self._reply(route, report)
        self._check_server(route, report)
        body = {
            "name": report.tool,
            "description": _text_of(route),
            "annotations": {"readOnlyHint": True} if route.method in _READS else {},
            "inputSchema": self._input_schema(route, arguments, origins, report),
            "http": http | {key: value for key, value in asked.items() if value},
        }
        return body | ({"outputSchema": result} if result else {})

    def _arguments(
        self, route: _Route, declared: list[Located], report: Report
    ) -> tuple[str, dict[str, Argument]]:
        description, operation = self._description, route.operation
        found = [
            parameters.argument_of(located, description, self._schemas)
            for located in declared
            if located.value["in"] in PLACES
        ]

        def repaired(message: str, remedy: str) -> None:
            _tell(
                DescriptionError("repaired-keyword", operation, message, remedy),
                description,
                report,
            )

        path, found = placed(route.path, found, operation, self._schemas, repaired)
        if (body := self._bodies.of(route.method, operation, declared)) is None:
            return path, dict(parameters.named(found, ()))
        return path, dict(parameters.named(found, ["body"])) | {"body": body}

    def _input_schema(
        self,
        route: _Route,
        arguments: dict[str, Argument],
        origins: dict[str, Located],
        report: Report,
    ) -> dict[str, Any]:
        properties = {name: each.schema for name, each in arguments.items()}
        schema: dict[str, Any] = {"type": "object", "properties": properties}
        if required := [name for name, each in arguments.items() if each.required]:
            schema["required"] = required
        schema["additionalProperties"] = False
        needed = self._schemas.needed_by(schema)
        if len(json.dumps(schema)) + sum(each.size for each in needed) > limits.MAX_TOOL_BYTES:
            what = f"the schemas of its arguments are over {limits.MAX_TOOL_BYTES:,} bytes"
            raise unsupported(route.operation, what)
        for repair in (*self._schemas.repairs, *(it for each in needed for it in each.repairs)):
            _tell(repair, self._description, report)
        origins |= {pointer(["inputSchema", "$defs", each.name]): each.located for each in needed}
        return schema | ({"$defs": {each.name: each.schema for each in needed}} if needed else {})

    def _reply(self, route: _Route, report: Report) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """Its part of `http`, and the result's schema. A fault here costs only the type."""
        asked, result, faults = {}, None, list[DescriptionError]()
        try:
            successes = replies.successes(self._description, route.operation)
            headers = replies.answering_headers(successes)
            asked = {"accept": replies.accept_header(successes), "reply_headers": headers}
            if route.method != "head":
                result, faults = self.results.of(successes)
        except DescriptionError as fault:
            faults = [fault]
        for each in faults:
            cause = each.message.removesuffix(", so the operation is left out")
            message = f"{cause}, so {'its place' if result else 'the result'} is not typed"
            remedy = "Correct it in the description."
            untyped = DescriptionError("untyped-result", each.located, message, remedy)
            _tell(untyped, self._description, report)
        return asked, result

    def _check_server(self, route: _Route, report: Report) -> None:
        urls = _urls(own := _servers(route))
        if urls and self._usual_servers.isdisjoint(urls):
            message = (
                f"it names its own server, {brief(urls[0])}, but goes to the session's base_url"
            )
            remedy = "Call it through a session for that server."
            _tell(DescriptionError("own-server", own, message, remedy), self._description, report)


def _servers(route: _Route) -> Located:
    own = route.operation.at("servers")
    return own if own.value else route.item.get("servers", own)


def _urls(servers: Located) -> list[str]:
    listed = servers.elements() if isinstance(servers.value, list) else []
    return [each.prose("url").rstrip("/") for each in listed]


def _short(wire: dict[str, Any], argument: str) -> dict[str, Any]:
    return {key: value for key, value in wire.items() if (key, value) != ("name", argument)}


def _text_of(route: _Route) -> str:
    def prose(key: str) -> str:
        shared = route.item[key].value if key in route.item else None
        is_described = any(map(route.operation.prose, ("summary", "description")))
        return route.operation.prose(key) if is_described or not isinstance(shared, str) else shared

    summary, details = plain_text(prose("summary")), plain_text(prose("description"))
    paragraphs = [details] if details.startswith(summary.rstrip(".")) else [summary, details]
    text = "\n\n".join(filter(None, paragraphs)).strip()
    is_deprecated = route.operation.at("deprecated").value is True
    return f"{text or route.line}\n\nDeprecated." if is_deprecated else text
