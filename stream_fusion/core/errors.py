"""Defines the errors that a user can act on."""


class FusionError(Exception):
    """Reports a problem with its place, cause and remedy. Commands print it without a traceback."""


class InvalidItem(FusionError):
    """One record, fact or override is unusable. The text holds no record values."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason  # It comes from a small fixed set, because it is a metric label.


class Unavailable(Exception):
    """A needed service or setting is missing for now. The message or request is not at fault."""
