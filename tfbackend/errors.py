"""The one kind of failure that users are shown without a traceback."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Collection, Iterable, Iterator

_MOST_OFFERED = 40


class BackendError(Exception):
    """An expected failure. It says what is wrong and, on the next line, what to do about it."""

    exit_status = 1

    def __init__(self, problem: str, cure: str = "") -> None:
        super().__init__(f"{problem}\n  Fix: {cure}" if cure else problem)
        self.problem = problem
        self.cure = cure
        self.messages = [str(self)]  # Several, if it came from `raise_all`.


class OutOfTime(BackendError):
    exit_status = 75  # EX_TEMPFAIL, by which a CI job can tell it from a failure.

    def __init__(self, limit: str) -> None:
        super().__init__(f"Stopped at the time limit of {limit}.", "Build again to go on. Finished work is kept.")


@contextlib.contextmanager
def collecting(errors: list[BackendError]) -> Iterator[None]:
    """Add an error in the block to `errors` and carry on, for `raise_all` to report."""
    try:
        yield
    except BackendError as error:
        errors.append(error)


def raise_all(problems: Iterable[object]) -> None:
    """Report every mistake at once, so that mending them takes one round."""
    messages: list[str] = []
    for problem in problems:
        messages += problem.messages if isinstance(problem, BackendError) else [str(problem)]
    messages = list(dict.fromkeys(messages))
    if len(messages) > 1:
        error = BackendError("\n- ".join([f"{len(messages)} things need mending:", *messages]))
        error.messages = messages
        raise error
    if messages:
        raise BackendError(messages[0])


def closest_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that a mistyped one was probably meant for, if any is like it."""
    return next(iter(difflib.get_close_matches(name, list(known), n=1)), None)


def did_you_mean(name: str, known: Collection[str]) -> str:
    """A sentence that offers the known name most like a mistyped one, or failing that all of a few."""
    if match := closest_name(name, known):
        return f"The nearest valid name is `{match}`."
    if 0 < len(known) <= _MOST_OFFERED:
        return f"The valid names are {', '.join(sorted(known))}."
    return "No valid name is like it."
