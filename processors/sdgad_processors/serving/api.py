"""The routes under `/v1`, and their description."""

import time
from collections.abc import Awaitable, Callable
from functools import cache
from hmac import compare_digest
from importlib.metadata import version
from typing import Any, Protocol

import msgspec
from aiohttp import web

from sdgad_io.values.columns import Fault
from sdgad_processors.serving import metrics
from sdgad_processors.serving.spool import SpoolError
from sdgad_schemas.messages.decisions import Answer, LabelReceipt, Refusal
from sdgad_schemas.messages.events import Interaction, Label
from sdgad_schemas.settings.serving import ServeSettings

MAX_BODY_BYTES = 262_144

_REFUSALS = {
    400: "The stream could not read this record. `field` says where.",
    401: "The token is missing or wrong.",
    403: "A web page sent it, and there is no token to tell whose.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes, or one of its parts is too large.",
    429: "There are --max-requests at once already. Nothing was recorded.",
    503: "The replica is not yet restored, or its spool is full. Nothing was recorded.",
}
_encode = msgspec.json.Encoder().encode

Route = Callable[[bytes], Awaitable[msgspec.Struct | Fault]]


class NotReady(Exception):
    pass


class Service(Protocol):
    """Either may raise `NotReady` or `SpoolError`."""

    async def decide(self, body: bytes) -> Answer | Fault: ...

    async def label(self, body: bytes) -> LabelReceipt | Fault: ...


class Api:
    def __init__(self, service: Service, settings: ServeSettings) -> None:
        token = settings.token.reveal().strip() if settings.token else None
        self._token = token.encode(errors="surrogateescape") if token else None
        self._room = settings.max_requests
        self.routes = [
            web.post("/v1/decisions", self._handler("decisions", service.decide)),
            web.post("/v1/labels", self._handler("labels", service.label)),
            web.get("/openapi.json", _description),
        ]

    def _handler(self, name: str, route: Route) -> Callable[[web.Request], Awaitable[web.Response]]:
        seconds = metrics.SECONDS.labels(name)
        counter = cache(lambda status: metrics.REQUESTS.labels(name, status))
        for status in 200, 500, *_REFUSALS:  # a rate needs a series before its first event
            counter(status)

        async def handle(request: web.Request) -> web.Response:
            began, status = time.perf_counter(), 500
            try:
                response = self._refusal(request) or await self._respond(request, route)
                status = response.status
                return response
            finally:
                counter(status).inc()
                seconds.observe(time.perf_counter() - began)

        return handle

    def _refusal(self, request: web.Request) -> web.Response | None:
        if self._token:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            given = token.strip().encode(errors="surrogateescape")
            if not (compare_digest(given, self._token) and scheme.lower() == "bearer"):
                return _refuse(401, "unauthorized", headers={"WWW-Authenticate": "Bearer"})
        elif "Origin" in request.headers:  # any site can make a browser post to its own machine
            return _refuse(403, "forbidden")
        return _refuse(413, "too_large") if (request.content_length or 0) > MAX_BODY_BYTES else None

    async def _respond(self, request: web.Request, route: Route) -> web.Response:
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return _refuse(413, "too_large")
        except (ConnectionError, web.RequestPayloadError):
            return _refuse(400, "not_json", "The body is cut short, or badly encoded.")
        if not self._room:
            return _refuse(429, "overloaded", headers={"Retry-After": "1"})
        self._room -= 1
        try:
            found = await route(body)
        except (NotReady, SpoolError) as problem:
            reason = "not_ready" if isinstance(problem, NotReady) else "spool_full"
            return _refuse(503, reason, str(problem), headers={"Retry-After": "1"})
        finally:
            self._room += 1
        if isinstance(found, Fault):
            status = 413 if found.reason == "too_large" else 400
            field = None if found.field == "the record" else found.field
            return _refuse(status, found.reason, f"{found.field} {found.problem}.", field)
        return web.Response(body=_encode(found), content_type="application/json")


def _refuse(
    status: int,
    reason: str,
    text: str | None = None,
    field: str | None = None,
    headers: dict[str, str] | None = None,
) -> web.Response:
    body = _encode(Refusal(error=text or _REFUSALS[status], reason=reason, field=field))
    return web.Response(status=status, body=body, content_type="application/json", headers=headers)


async def _description(_: web.Request) -> web.Response:
    return web.json_response(openapi())


@cache
def openapi() -> dict[str, Any]:
    kinds = Interaction, Answer, Label, LabelReceipt, Refusal
    references, schemas = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    contents: dict[type, dict[str, Any]] = {
        kind: {"content": {"application/json": {"schema": reference}}}
        for kind, reference in zip(kinds, references, strict=True)
    }

    def post(name: str, summary: str, takes: type, gives: type) -> dict[str, Any]:
        responses = {"200": {"description": gives.__doc__} | contents[gives]}
        responses |= {
            str(n): {"description": why} | contents[Refusal] for n, why in _REFUSALS.items()
        }
        fields = "Its fields have the names of the site's mapping. These are the default ones."
        body = {"required": True, "description": fields} | contents[takes]
        operation = {"operationId": name, "summary": summary, "security": [{"token": []}, {}]}
        return {"post": operation | {"requestBody": body, "responses": responses}}

    def get(summary: str, *statuses: int) -> dict[str, Any]:
        meanings = {200: "Yes, or the page.", 503: "No."}
        responses = {str(status): {"description": meanings[status]} for status in statuses}
        return {"get": {"summary": summary, "responses": responses}}

    return {
        "openapi": "3.1.0",
        "info": {"title": "sdgad", "version": version("sdgad")},
        "paths": {
            "/v1/decisions": post("decide", "Decide a payment", Interaction, Answer),
            "/v1/labels": post("label", "Publish a label", Label, LabelReceipt),
            "/healthz": get("Whether it is alive", 200, 503),
            "/readyz": get("Whether it is restored, caught up and warmed", 200, 503),
            "/metrics": get("Prometheus metrics", 200),
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
