"""Download one file, within a time and a size. Only its own origin gets the credentials."""

import asyncio
from collections.abc import Mapping

import httpx2
from toolmint._documents.limits import MAX_FILE_BYTES

_MAX_REDIRECTS = 10
_MAX_PORT = 65535
_ACCEPT = "application/json, application/yaml, */*;q=0.8"


class DownloadFailed(Exception):
    """Its message names an origin and no path, which may hold a token."""


def download(url: str, headers: Mapping[str, str], seconds: float) -> bytes:
    try:
        first = httpx2.URL(url)
    except httpx2.InvalidURL:
        raise ValueError("the URL holds a character that a URL cannot") from None
    # Async, since only there can one deadline cover a server that drips its answer.
    return asyncio.run(_download(first, headers, seconds))


async def _download(first: httpx2.URL, headers: Mapping[str, str], seconds: float) -> bytes:
    url, headers = first, {name: value.strip() for name, value in headers.items()}
    client = _client()
    try:
        async with asyncio.timeout(seconds), client:
            for _ in range(_MAX_REDIRECTS + 1):
                own = headers if _origin(url) == _origin(first) else {}
                async with client.stream("GET", url, headers=own) as response:
                    if response.next_request is None:
                        return await _body(response)
                    url = _redirected(url, response.next_request.url, first)
                client.cookies.clear()  # A cookie is sent to every port of its host.
        fault = f"redirected more than {_MAX_REDIRECTS} times"
    except DownloadFailed as error:
        fault = str(error)
    except TimeoutError:
        fault = f"did not finish its answer in {seconds:g} s"
    except httpx2.ConnectError as error:
        fault = f"cannot be reached: {error}"
    except Exception as error:  # An odd host or port fails in the layers below the client's own.
        fault = f"failed with {type(error).__name__}"  # Its text may quote a header.
    who = _origin(first)
    if _origin(url) != who:
        who += f" redirected to {_origin(url)}, which gets no credentials, and that"
    raise DownloadFailed(f"{who} {fault}")


def _client() -> httpx2.AsyncClient:
    try:
        return httpx2.AsyncClient(headers={"Accept": _ACCEPT}, timeout=None)
    except OSError as error:
        cause = error.strerror
        raise ValueError(f"the certificates in SSL_CERT_FILE cannot be read: {cause}") from None
    except ImportError:
        raise ValueError("a SOCKS proxy is set, and the socksio package is missing") from None
    except (ValueError, httpx2.InvalidURL):  # Its text may quote the proxy's password.
        raise ValueError("HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY is malformed") from None


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _redirected(url: httpx2.URL, target: httpx2.URL, first: httpx2.URL) -> httpx2.URL:
    if target.scheme not in ("https", url.scheme):
        raise DownloadFailed(f"redirected from {url.scheme} to {target.scheme}")
    if not 0 <= (target.port or 0) <= _MAX_PORT:
        raise DownloadFailed(f"redirected to port {target.port}, which cannot exist")
    return target.copy_with(userinfo=first.userinfo if _origin(target) == _origin(first) else b"")


async def _body(response: httpx2.Response) -> bytes:
    if not response.is_success:
        status = response.status_code
        raise DownloadFailed(f"answered {status} {httpx2.codes.get_reason_phrase(status)}".strip())
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_FILE_BYTES:
            raise DownloadFailed(f"sent more than {MAX_FILE_BYTES:,} bytes")
    return bytes(body)
