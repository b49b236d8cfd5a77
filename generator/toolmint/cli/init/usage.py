"""The lines of Python with which to start using a new package."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from toolmint._catalog.openapi.description import Located, is_description
from toolmint._documents.files import read_documents
from toolmint._problems import Report
from toolmint._project.options import PackageOptions, Project, ServerOptions
from toolmint.codegen._rendering.literals import literal

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^{}]*))?\}")
_AS_IN_EDITOR = "# Fill this in from your editor's file. For a URL, use McpSession.http(URL)."
_OWN_SESSION = """\
class Session:
    def execute(self, name, arguments, context):
        raise NotImplementedError(name)  # Do the tool's work here, and return its result.
"""


def usage(folder: Path, package: PackageOptions, project: Project) -> list[str]:
    sources = {os.path.abspath(str(each)) for each in package.sources}
    servers = (it for it in project.servers.values() if {os.path.abspath(it.snapshot)} == sources)
    server = next(servers, None)
    supplied = _to_fill_in("bound", package.bound) + _to_fill_in("credentials", package.credentials)
    tools = f"tools = Toolkit(session{supplied}).get_tools()  # For any LangChain agent."
    imports = [f"from {_module_of(folder)} import Toolkit"]
    if description := description_in(package.sources):
        session = _http_session(description, server)
        imports.append("from toolmint.integrations.http import HttpSession")
    elif server:
        session = _mcp_session(server)
        imports.append("from toolmint.integrations.mcp import McpSession")
        if server.oauth:
            imports.append("from mcp.client.oauth import BrowserAuth")
    else:
        return [*imports, "", *_OWN_SESSION.splitlines(), "", "session = Session()", tools]
    if "os.environ" in session:
        imports.insert(0, "import os")
    # An editor's file holds tokens, so nothing in it is printed.
    advice = [_AS_IN_EDITOR] if server and server.config else []
    return [*imports, "", *advice, f"with {session} as session:", f"    {tools}"]


def _to_fill_in(keyword: str, entries: Sequence[str]) -> str:
    names = dict.fromkeys(each.split(":", 1)[-1] for each in entries)
    values = ", ".join(f"{literal(name)}: ..." for name in names)
    return f", {keyword}={{{values}}}" if names else ""


def _module_of(folder: Path) -> str:
    """The project's own folder and `src` are taken to be on the path."""
    inside = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    parts = [folder.name]
    for parent in inside.parents:
        is_package = os.path.isfile(parent / "__init__.py")
        if not parent.name.isidentifier() or (
            not is_package and (parent.name == "src" or inside.is_absolute())
        ):
            break
        parts.insert(0, parent.name)
    return ".".join(parts)


def description_in(sources: Sequence[Any]) -> dict[str, Any] | None:
    for source in filter(os.path.isfile, sources):
        for document in read_documents(source, Report()) or ():
            if isinstance(document, dict) and is_description(document):
                return document
    return None


def _http_session(description: dict[str, Any], server: ServerOptions | None) -> str:
    """The headers that fetched a description are not repeated: it may name any host."""
    match description:
        case {"servers": [{"url": str(url)}, *_]}:
            pass
        case {"host": str(host)}:
            is_plain = description.get("schemes") == ["http"]
            url = f"http{'' if is_plain else 's'}://{host}{description.get('basePath', '')}"
        case _:
            url = str(description.get("basePath", "/"))
    if server and "://" not in url:
        url = urljoin(re.sub(r"(?<=://)[^/?#]*@", "", server.url), url)
    is_whole = re.fullmatch(r"https?://[^{}]+", url)
    base_url = literal(url.rstrip("/") if is_whole else "https://YOUR-API/BASE-PATH")
    return f"HttpSession({base_url}, {_login(description)})"


def _login(description: dict[str, Any]) -> str:
    """The options for the first way to log in that the description names."""
    root = Located(description, None, ())
    holders = (root.at("securityDefinitions"), root.at("components", "securitySchemes"))
    schemes = next((each.members() for each in holders if isinstance(each.value, dict)), {})
    listed = root.at("security", 0).value
    names = [name for name in listed if name in schemes] if isinstance(listed, dict) else []
    options: dict[str, dict[str, str]] = {}
    for scheme in (schemes[name] for name in names or list(schemes)[:1]):
        place, name = scheme.prose("in"), scheme.prose("name")
        if scheme.prose("type") == "apiKey":
            header = (
                {"Cookie": f"{name}=${{API_KEY}}"} if place == "cookie" else {name: "${API_KEY}"}
            )
            options.setdefault("query" if place == "query" else "headers", {}).update(header)
        elif "basic" in (scheme.prose("type"), scheme.prose("scheme").lower()):
            options.setdefault("headers", {})["Authorization"] = "Basic ${API_LOGIN_BASE64}"
        elif scheme.prose("type") in ("http", "oauth2", "openIdConnect"):
            options.setdefault("headers", {})["Authorization"] = "Bearer ${API_TOKEN}"
    return ", ".join(text for each in options.items() for text in _table(*each)) or "headers={}"


def _mcp_session(server: ServerOptions) -> str:
    if server.config:
        return 'McpSession.stdio("COMMAND", ["ARGUMENT"])'
    if server.url:
        options = [_text(server.url), *_table("headers", server.headers)]
        options += ['auth=BrowserAuth("My agent"), connect_timeout=300'] * server.oauth
        return f"McpSession.http({', '.join(options)})"
    args = f"[{', '.join(map(_text, server.args))}]"
    return (
        f"McpSession.stdio({', '.join([_text(server.command), args, *_table('env', server.env)])})"
    )


def _table(name: str, values: Mapping[str, str]) -> list[str]:
    entries = ", ".join(f"{literal(key)}: {_text(value.strip())}" for key, value in values.items())
    return [f"{name}={{{entries}}}"] if values else []


def _text(setting: str) -> str:
    """An expression that fills in each `${NAME}`."""
    first, *rest = _VARIABLE.split(setting)
    pieces = [literal(first)] if first or not rest else []
    for name, default, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        lookup = (
            f"[{literal(name)}]"
            if default is None
            else f".get({literal(name)}, {literal(default)})"
        )
        pieces += [f"os.environ{lookup}", *[literal(after)] * bool(after)]
    return " + ".join(pieces)
