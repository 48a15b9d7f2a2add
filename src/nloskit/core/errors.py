"""The one error that bad input raises."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the mend, in a line or two."""
