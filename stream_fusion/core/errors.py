"""Errors that a user can act on."""


class FusionError(Exception):
    """Names the place, the cause and the remedy. Commands print it without a traceback."""


class InvalidItem(FusionError):
    """One record, fact or override is unusable. The text holds no record values."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason  # From a small fixed set: it is a metric label.


class Unavailable(Exception):
    """A service that is needed does not answer. The message or request is not at fault."""
