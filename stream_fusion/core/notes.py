"""Passes notes on the input from its readers to whoever shows them. By default, nobody does."""

from collections.abc import Callable, Iterable

show: Callable[[Iterable[str]], None] | None = None


def note(*texts: str) -> None:
    """Tell the user something that changes no result, but that they may not expect."""
    if show:
        show(texts)
