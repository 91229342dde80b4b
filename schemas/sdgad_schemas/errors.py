"""The error that a user can mend."""


class UserError(Exception):
    """A mistake in input, settings or surroundings. Its message is all that the user sees."""
