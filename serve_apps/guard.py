"""What every request passes before it reaches the API or Gradio."""

import ipaddress
import json
import re
import socket
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import psutil
import pydantic_core
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from autotune.core.errors import shorten

from .settings import Settings
from .tokens import Tokens

MOST_BODY_BYTES = 1 << 20
MOST_UPLOAD_BYTES = 64 << 20
UPLOAD_PATH = "/v1/import"
_OPEN_PATH = "/v1/health"
_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}
# The routes of Gradio that the console uses. Its others read files, fetch addresses or edit code.
_GRADIO_ROUTES = re.compile(
    r"/ui(/(config|theme\.css|(assets|static)/.+"
    r"|gradio_api/(info|app_id|cancel|reset|run/predict|heartbeat/\w+))?)?/?"
)
_ADDED_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
]


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps({"error": message}), status, headers, "application/json")


def _own_names() -> set[str]:
    addresses = (item for items in psutil.net_if_addrs().values() for item in items)
    own = {
        item.address.partition("%")[0]
        for item in addresses
        if item.family in (socket.AF_INET, socket.AF_INET6)
    }
    return {*own, socket.gethostname().lower()}


def host_name(host: str) -> str:
    """Of a Host header: without its port and brackets; empty if it is malformed."""
    found = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(:\d+)?", host.lower())
    return (found[1] or found[2]) if found else ""


class Guard:
    """ASGI middleware. It leaves the token's name, or None, in the scope as `user`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._tokens = Tokens(settings.tokens) if settings.tokens else None
        allowed = {host_name(name) or name.lower() for name in settings.allow_hosts}
        self._hosts = _LOOPBACK_NAMES | allowed | (_own_names() if self._tokens else set())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        # Serve would strip an application's route prefix; the routes here are written in full.
        scope["root_path"] = ""
        try:
            headers = Headers(scope=scope)
            self._check_address(headers)
            scope["user"] = None if scope["path"] == _OPEN_PATH else self._user(scope, headers)
            _check_route(scope["path"])
            if scope["method"] not in ("GET", "HEAD"):
                receive = await _with_checked_body(scope, headers, receive)
        except HTTPException as refusal:
            return await error_response(refusal.status_code, refusal.detail, refusal.headers)(
                scope, receive, send
            )

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_ADDED_HEADERS]
            await send(message)

        await self._app(scope, receive, send_with_headers)

    def _check_address(self, headers: Headers) -> None:
        """Another site's page must not be able to use a browser that can reach this server."""
        hosts = [headers.get("host", ""), *headers.getlist("x-forwarded-host")]
        for host in hosts:
            if host_name(host) not in self._hosts:
                raise HTTPException(403, f"the Host {shorten(host)!r} is not this server's; see --allow-host")
        origin = headers.get("origin")
        if origin is not None and _origin_host(origin) not in {host.lower() for host in hosts}:
            raise HTTPException(403, f"requests from the Origin {shorten(origin)!r} are refused")

    def _user(self, scope: Scope, headers: Headers) -> str | None:
        if self._tokens is None:
            if not is_loopback((scope.get("client") or [""])[0]):
                raise HTTPException(403, "this server has no tokens, so it answers only its own machine")
            return None
        name = self._tokens.name_for(headers.get("authorization", ""))
        if name is None:
            scheme = "Bearer" if scope["path"].startswith("/v1/") else 'Basic realm="autotune"'
            advice = "send `Authorization: Bearer TOKEN`; in a browser, give the token as the password"
            raise HTTPException(401, f"a valid token is needed: {advice}", {"www-authenticate": scheme})
        return name


def _origin_host(origin: str) -> str:
    try:
        return urlsplit(origin).netloc.lower()
    except ValueError:
        return ""


def _check_route(path: str) -> None:
    if path.startswith("/ui") and not _GRADIO_ROUTES.fullmatch(path):
        raise HTTPException(404, f"there is no route {shorten(path)}")


async def _with_checked_body(scope: Scope, headers: Headers, receive: Receive) -> Receive:
    is_upload = scope["path"] == UPLOAD_PATH
    body = await _read_body(headers, receive, MOST_UPLOAD_BYTES if is_upload else MOST_BODY_BYTES)
    if body and not is_upload:
        try:
            content = pydantic_core.from_json(body, allow_inf_nan=False)
        except ValueError as error:
            raise HTTPException(400, f"the body is not valid JSON: {error}") from None
        if scope["path"].startswith("/ui") and _names_a_file(content):
            raise HTTPException(400, "a request cannot name a file or an address")
        # `curl -d` calls its body a form.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _read_body(headers: Headers, receive: Receive, most: int) -> bytes:
    body = bytearray()
    announced = int(headers.get("content-length", 0))
    more = True
    while more and max(announced, len(body)) <= most:
        message = await receive()
        if message["type"] != "http.request":
            raise HTTPException(400, "the body was cut short")
        body += message.get("body", b"")
        more = message.get("more_body", False)
    if max(announced, len(body)) > most:
        raise HTTPException(413, f"the body is larger than the limit of {most >> 20} MiB")
    return bytes(body)


def _names_a_file(content: Any) -> bool:
    """Gradio reads or downloads any `{"path": ...}` among an event's inputs, whatever the component."""
    if isinstance(content, dict):
        return "path" in content or any(map(_names_a_file, content.values()))
    return isinstance(content, list) and any(map(_names_a_file, content))
