"""Defines the base class of every command, which makes sure that no option's value is lost."""

from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperOption

from stream_fusion.core.errors import FusionError


class Command(TyperCommand):
    """Refuses an option that takes one value and is given several.

    Typer would keep the last value and drop the others without a word.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments, and parse them again to find options with conflicting values."""
        given = list(args)  # The parser empties the list that it is given.
        remaining = super().parse_args(ctx, args)
        single = [
            parameter
            for parameter in self.params
            if isinstance(parameter, TyperOption) and not parameter.multiple
        ]
        parser = self.make_parser(ctx)
        for option in single:
            collecting = copy(option)
            collecting.multiple = True
            collecting.add_to_parser(parser, ctx)
        values = parser.parse_args(given)[0]
        for option in single:
            if len(set(values.get(option.name or "", ()))) > 1:
                # The message leaves the values out, because one may be a password.
                flags = " / ".join([*option.opts, *option.secondary_opts])
                raise FusionError(
                    f"{flags}: this option takes one value, but was given different ones. "
                    "Give it once."
                )
        return remaining
