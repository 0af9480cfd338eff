"""The error that users see as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in what the user gave us. The message names the cause and, where there is one, the row."""


def unknown_name(kind: str, name: str, known: Iterable[str], *, list_all: bool = True) -> InputError:
    """An error for a name that is not among the known ones, with the closest of them."""
    choices = sorted(known)
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = [by_lower_case[match] for match in get_close_matches(name.lower(), by_lower_case, n=3)]
    hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    listing = f" Choose from: {', '.join(choices)}." if list_all else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}{listing}")


def first_line(error: BaseException) -> str:
    """The gist of a library's error, to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
