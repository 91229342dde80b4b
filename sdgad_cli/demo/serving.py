"""`sdgad serve` in a process of its own, and its caller."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from threading import Event

from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings

ROUTE = "/v1/decisions"

_HOST = "127.0.0.1"
_TIMEOUT, _PAUSE = 120, 0.1  # seconds
# Without -P, a module in the user's folder could stand in for one of ours.
_SDGAD = sys.executable, "-P", "-c", "from sdgad_cli.main import main; main()"


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    def wait_until_ready(self, given_up: Event) -> None:
        for _ in range(round(_TIMEOUT / _PAUSE)):
            if given_up.wait(_PAUSE):
                return
            if self.process.poll() is not None:
                break
            with suppress(OSError):
                if self._request("GET", "/readyz")[0] == 200:
                    return
        raise UserError(f"`sdgad serve` did not start. Its log:\n{self.log.read_text()}")

    def decide(self, payment: str) -> str:
        status, answer = self._request("POST", ROUTE, payment)
        if status != 200:
            raise UserError(f"`sdgad serve` answered {status}: {answer}")
        return answer

    def _request(self, method: str, path: str, body: str | None = None) -> tuple[int, str]:
        with closing(HTTPConnection(_HOST, self.port, timeout=_TIMEOUT)) as connection:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, response.read().decode()


@contextmanager
def serving(kafka: KafkaSettings, model: Path, policy: Path, scratch: Path) -> Iterator[Server]:
    """None of the user's own settings reach it."""
    with socket.create_server((_HOST, 0)) as unused:
        port = unused.getsockname()[1]
    command = [*_SDGAD, "serve", f"--brokers={kafka.brokers[0]}", f"--http-port={port}"]
    command += [f"--model={model}", f"--policy={policy}", f"--data-dir={scratch / 'serve'}"]
    # A slow machine must not turn a score into the fallback.
    command += ["--device=cpu", f"--deadline-ms={_TIMEOUT * 1000}"]
    variables = {name: text for name, text in os.environ.items() if not name.startswith("SDGAD_")}
    with (
        (log := scratch / "serve.log").open("w") as output,
        subprocess.Popen(command, env=variables, stdout=output, stderr=output) as process,
    ):
        try:
            yield Server(process, port, log)
        finally:
            process.kill()  # its broker and its folder go too, so it has nothing to finish
