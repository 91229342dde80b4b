"""How every Kafka client proves who it is, and checks whom it talks to."""

from msgspec import Struct


class SecuritySettings(Struct, frozen=True, kw_only=True):
    pass
