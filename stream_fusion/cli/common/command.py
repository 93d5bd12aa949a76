"""Defines the base class of every command, which makes sure that no option's value is lost."""

from getopt import gnu_getopt
from typing import Any

from typer.core import TyperCommand, TyperOption

from stream_fusion.core.errors import FusionError


class Command(TyperCommand):
    """Refuses an option that takes one value and is given several.

    Typer would keep the last value and drop the others without a word.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments, and read them again to find options with conflicting values."""
        remaining = super().parse_args(ctx, list(args))  # It empties the list that it is given.
        options = [parameter for parameter in self.params if isinstance(parameter, TyperOption)]
        given = _given_flags(args, options)
        for option in options:
            flags = [*option.opts, *option.secondary_opts]
            values = {(text, flag in option.opts) for flag, text in given if flag in flags}
            if len(values) > 1 and not option.multiple:
                # The message leaves the values out, because one may be a password.
                raise FusionError(
                    f"{' / '.join(flags)}: this option takes one value, but was given different "
                    "ones. Give it once."
                )
        return remaining


def _given_flags(args: list[str], options: list[TyperOption]) -> list[tuple[str, str]]:
    """Return each flag of a valid command line with its value, which is empty for a switch."""
    short, long = "", []
    for option in options:
        for flag in (*option.opts, *option.secondary_opts):
            if flag.startswith("--"):
                long.append(flag[2:] if option.is_flag else f"{flag[2:]}=")
            else:
                short += flag[1:] if option.is_flag else f"{flag[1:]}:"
    return gnu_getopt(args, short, long)[0]
