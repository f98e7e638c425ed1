"""Decides which actions may run, from the memory that each holds. All amounts are in MB.

Older actions come first, and the oldest always runs, so the build always makes progress. A newer one runs only while
there is room for it and all the older ones to grow. An action that waits keeps what it holds, so if the oldest needs
that too, a waiting compile is ended and starts again later.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

MOST_RESTARTS = 2
_USUAL_PEAK = 500
_ROOM_TO_GROW = 150  # More than a compile takes between two looks.
_WORTH_FREEING = 100  # An action that was paused at its start holds less.


@dataclass
class Action:
    is_restartable: bool
    held: int = 0
    expected_peak: int = _USUAL_PEAK
    restarts: int = 0
    is_stalled: bool = False  # It may run but does nothing, perhaps because a paused one holds a lock.

    def note_restart(self) -> None:
        """It will need more than it had."""
        self.restarts += 1
        self.expected_peak = max(self.expected_peak, self.held * 2)
        self.held = 0


class Decision(NamedTuple):
    running: int  # This many of the oldest run, and the rest wait.
    to_restart: Action | None = None


def decide(oldest_first: Sequence[Action], room: int) -> Decision:
    """`room` is what the actions may still take, and is negative when they hold too much."""
    running, spare = 0, room
    for action in oldest_first:
        spare -= max(action.expected_peak - action.held, _ROOM_TO_GROW)
        if spare < 0 and not all(older.is_stalled for older in oldest_first[:running]):
            break
        running += 1
    if room < _ROOM_TO_GROW:
        for action in reversed(oldest_first[running:]):
            if action.is_restartable and action.restarts < MOST_RESTARTS and action.held >= _WORTH_FREEING:
                return Decision(running, action)
    return Decision(running)
