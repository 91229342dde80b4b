"""Which feature is a payment's money."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from sdgad_schemas.errors import UserError


class MoneySettings(Struct, frozen=True, kw_only=True):
    amount: Annotated[
        str | None,
        Meta(description="Numeric feature with the money (default amount, or else the first)."),
    ] = None

    def feature(self, numeric: Sequence[str]) -> str | None:
        """Among these numeric features, as it is spelt or else in any case."""
        wanted = self.amount or "amount"
        if wanted in numeric:
            return wanted
        alike = [name for name in numeric if name.casefold() == wanted.casefold()]
        if self.amount and not alike:
            raise UserError(
                f"--amount names {self.amount!r}, but the numeric features are: "
                f"{', '.join(numeric) or 'none'}. --numeric adds one."
            )
        return next(iter(alike or numeric), None)
