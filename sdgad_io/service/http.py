"""`/healthz`, `/readyz` and `/metrics`."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import NamedTuple

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, disable_created_metrics, generate_latest

from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.service import ServiceSettings


class Health(NamedTuple):
    alive: bool
    ready: bool
    states: dict[str, str]  # by role


@asynccontextmanager
async def serve_http(
    settings: ServiceSettings,
    health: Callable[[], Health],
    routes: Iterable[web.RouteDef] = (),
    max_body_bytes: int = 1024,
    grace: float = 1,
) -> AsyncIterator[None]:
    """Beside any `routes`. At the end, a request that is under way has `grace` seconds."""

    async def healthz(_: web.Request) -> web.Response:
        alive, _ready, states = health()
        return web.json_response(states, status=200 if alive else 503)

    async def readyz(_: web.Request) -> web.Response:
        _alive, ready, states = health()
        return web.json_response(states, status=200 if ready else 503)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    disable_created_metrics()  # type: ignore[no-untyped-call]
    app = web.Application(client_max_size=max_body_bytes + 1)
    app.add_routes(routes)
    app.add_routes(web.get(f"/{page.__name__}", page) for page in (healthz, readyz, metrics))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=grace)
    await runner.setup()
    try:
        if settings.http_port:
            await _listen(runner, settings.http_host, settings.http_port)
        yield
    finally:
        await runner.cleanup()


@contextmanager
def serve_http_in_thread(settings: ServiceSettings, health: Callable[[], Health]) -> Iterator[None]:
    """The same on a thread of its own, for a process without an event loop."""
    loop, server = asyncio.new_event_loop(), serve_http(settings, health)
    loop.run_until_complete(server.__aenter__())
    thread = threading.Thread(target=loop.run_forever, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(server.__aexit__(None, None, None))
        loop.close()


async def _listen(runner: web.AppRunner, host: str, port: int) -> None:
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Set --http-port to a free one."
        ) from error
