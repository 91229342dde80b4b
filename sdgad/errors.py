"""The API's one error."""

from collections.abc import Iterator
from contextlib import contextmanager

from sdgad_core.errors import ModelError
from sdgad_schemas.errors import UserError


class Error(Exception):
    """Data, a setting or a bundle cannot be used. The message is the one that the command gives."""


@contextmanager
def as_error() -> Iterator[None]:
    try:
        yield
    except (UserError, ModelError) as error:
        raise Error(str(error)) from None
