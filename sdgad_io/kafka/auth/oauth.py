"""OAuth 2.0's client credentials grant: aiokafka's tokens, and why librdkafka gets none.

librdkafka fetches its own, but says nothing of an outage, and quotes a refusal whole. Authlib would
send a secret as Latin-1 or URL-encoded, where librdkafka sends UTF-8.
"""

import base64
import http.client
import re
import ssl
import urllib.error
import urllib.request
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from sdgad_io.kafka.auth.credentials import endpoint_context
from sdgad_io.kafka.auth.errors import AuthError
from sdgad_schemas.settings.security import Secret, SecuritySettings

_TIMEOUT = 5.0  # seconds
_MAX_RESPONSE_BYTES = 1 << 20
_TRY_LATER = (408, 429)
_URL_FLAG = "--sasl-oauthbearer-token-endpoint-url"


class TokenUnavailable(ConnectionError):
    """The endpoint is away or busy. It is an outage, like a broker's."""


class Token(NamedTuple):
    value: Secret
    lifetime: float  # seconds


class _TokenResponse(msgspec.Struct):
    access_token: str = ""
    expires_in: float = 0
    error: str = ""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would send the secret on to wherever it is pointed."""

    def redirect_request(self, *_: object) -> None:
        return None


def fetch_token(settings: SecuritySettings) -> Token:
    """Raises `AuthError` or `TokenUnavailable`."""
    endpoint = f"The token endpoint {settings.sasl_oauthbearer_token_endpoint_url}"
    try:
        status, answer = _post(settings)
    except (OSError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise AuthError(
                f"{endpoint} has a certificate that fails verification: "
                f"{cause.verify_message.rstrip('.')}. Check --ssl-ca-location and {_URL_FLAG}."
            ) from None
        raise TokenUnavailable(f"{endpoint} does not answer: {cause}. Check {_URL_FLAG}.") from None

    # Only the standard's short code is repeated: a description could quote the request.
    said = f"HTTP {status}"
    if re.fullmatch(r"[a-z_]{1,40}", answer.error):
        said += f", {answer.error}"
    if status >= 500 or status in _TRY_LATER:
        raise TokenUnavailable(f"{endpoint} is unavailable ({said}).")
    if answer.error == "invalid_scope":
        raise AuthError(f"{endpoint} refused the scope ({said}). Check --sasl-oauthbearer-scope.")
    if status in (400, 401, 403):
        raise AuthError(
            f"{endpoint} refused the client {settings.sasl_oauthbearer_client_id} ({said}). "
            "Check --sasl-oauthbearer-client-id and --sasl-oauthbearer-client-secret."
        )
    if not answer.access_token:
        raise AuthError(f"{endpoint} answered without a token ({said}). Check {_URL_FLAG}.")
    if answer.access_token.count(".") != 2:  # librdkafka reads the expiry from the token itself
        raise AuthError(
            f"{endpoint} gave a token that is not a JWT. Check --sasl-oauthbearer-scope."
        )
    return Token(Secret(answer.access_token), answer.expires_in)


def _post(settings: SecuritySettings) -> tuple[int, _TokenResponse]:
    url, secret = (
        settings.sasl_oauthbearer_token_endpoint_url,
        settings.sasl_oauthbearer_client_secret,
    )
    assert url
    assert secret
    form = {"grant_type": "client_credentials"}
    if settings.sasl_oauthbearer_scope:
        form["scope"] = settings.sasl_oauthbearer_scope
    # Not URL-encoded first, because librdkafka's are not, and both must be accepted.
    basic = base64.b64encode(f"{settings.sasl_oauthbearer_client_id}:{secret.reveal()}".encode())
    headers = {"Authorization": f"Basic {basic.decode()}", "Accept": "application/json"}
    tls = urllib.request.HTTPSHandler(context=endpoint_context(settings))
    request = urllib.request.Request(url, urlencode(form).encode(), headers)
    try:
        response = urllib.request.build_opener(tls, _NoRedirects).open(request, timeout=_TIMEOUT)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        body = response.read(_MAX_RESPONSE_BYTES)
    try:
        return response.status, msgspec.json.decode(body, type=_TokenResponse, strict=False)
    except (ValueError, RecursionError):
        return response.status, _TokenResponse()
