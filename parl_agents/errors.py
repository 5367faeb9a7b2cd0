"""Errors. The command line reports an InputError as a message, not a traceback."""

from parl_agents.redaction import safe_message


class InputError(ValueError):
    """A mistake in what the user gave. It is a `ValueError`, and the command line exits with status 2.

    Args:
        message: The cause, and how to fix it. Passwords and tokens in it are hidden.
    """

    def __init__(self, message: object = "") -> None:
        super().__init__(safe_message(str(message)))


class EnvFault(InputError):
    """The environment was found and built, but declares or returns what cannot be used."""


class EnvCrash(RuntimeError):
    """The user's own code raised, usually an environment's. Its traceback is the cause."""


class NotFinite(EnvFault):
    """The environment returned NaN or infinity."""


# A simulator has failed. With --max-env-errors, that costs only its episode.
ENV_FAILURES = (EnvCrash, NotFinite)
