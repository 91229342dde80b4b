"""The security settings, in aiokafka's terms."""

from typing import Any

from schemas.security import SecuritySettings


def client_options(settings: SecuritySettings) -> dict[str, Any]:
    return {}
