"""A stand-in for an OAuth 2.0 token endpoint. Its tokens are real JWTs, signed with RS256."""

import base64
import json
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from tests.kafka.harness.certificates import openssl

CLIENT_SECRET = "client-s3cret+/%:é"


def _encoded(part):
    data = part if isinstance(part, bytes) else json.dumps(part).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        credentials = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
        client, secret = credentials.decode().split(":", 1)
        status, answer = self.server.answer(client, secret, form)
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class IdentityProvider(ThreadingHTTPServer):
    """A token's subject is the client's id, and its audience is the scope that was asked for."""

    def __init__(self, certificates):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates / "server.pem")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}/token"
        self.lifetime = 8
        self.issued = []  # (client, token)
        self.canned = {}  # a client's (status, answer), in place of a token

        self._key, self.keys = certificates / "signing.key", certificates / "jwks.json"
        openssl("genrsa", "-out", self._key, 2048)
        modulus = openssl("rsa", "-in", self._key, "-noout", "-modulus").decode().split("=")[1]
        key = {"kty": "RSA", "kid": "1", "e": "AQAB", "n": _encoded(bytes.fromhex(modulus))}
        self.keys.write_text(json.dumps({"keys": [key]}))

    def answer(self, client, secret, form):
        if client in self.canned:
            return self.canned[client]
        if secret != CLIENT_SECRET or form["grant_type"] != ["client_credentials"]:
            return 401, {"error": "invalid_client", "error_description": f"{secret} is wrong"}
        now = int(time.time())
        claims = {"sub": client, "aud": form.get("scope", ["nobody"])[0].split(), "iat": now}
        claims |= {"exp": now + self.lifetime + 1, "jti": str(len(self.issued))}
        signed = f"{_encoded({'alg': 'RS256', 'kid': '1'})}.{_encoded(claims)}"
        signature = openssl("dgst", "-sha256", "-sign", self._key, input=signed.encode())
        self.issued.append((client, token := f"{signed}.{_encoded(signature)}"))
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}

    def tokens_of(self, client):
        return [token for owner, token in self.issued if owner == client]


@contextmanager
def identity_provider(certificates):
    with IdentityProvider(certificates) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
