"""The errors that the command line reports as a message, not a traceback."""


class InputError(ValueError):
    """A user's mistake. The message names the cause and the fix."""
