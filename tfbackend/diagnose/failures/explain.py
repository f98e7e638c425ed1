"""Says what failed in a log, why, and what to do."""

from __future__ import annotations

import io
import shlex
from pathlib import Path
from typing import IO, NamedTuple

from tfbackend.diagnose.failures.cures import advise
from tfbackend.diagnose.failures.in_effect import InEffect, flags_in
from tfbackend.diagnose.failures.log import WIDEST, blocks, indented
from tfbackend.diagnose.failures.signatures import Sightings, Signature, signatures
from tfbackend.diagnose.failures.structure import Failure, FirstError
from tfbackend.errors import BackendError
from tfbackend.state.records import ATTEMPT

_PACKED = {".gz": "gunzip -c", ".bz2": "bzcat", ".xz": "xzcat", ".zst": "zstdcat", ".zip": "unzip -p"}
_UNKNOWN_SETUP = InEffect()


class Cause(NamedTuple):
    kind: str
    summary: str
    evidence: str
    fix: str
    settings: list[str]  # The lines for `[tool.tfbuild]` that the fix holds first.
    guess: bool
    defect: bool  # The tree is at fault.
    transient: bool  # Trying again may be enough.

    def __str__(self) -> str:
        heading, advice = ("Guess", "Try") if self.guess else ("Cause", "Fix")
        verb = "would be" if self.guess else "is"
        blame = f" That {verb} a defect in the tree, and not in this machine." if self.defect else ""
        parts = (f"{heading} ({self.kind}): {self.summary}{blame}", indented(self.evidence), f"{advice}: {self.fix}")
        return "\n".join(filter(None, parts))


class Explanation(NamedTuple):
    failure: Failure
    causes: list[Cause]  # Likeliest first.
    next_step: Cause | None  # A guess from the failure's structure alone, where no cause is known.
    first_error: str
    tail: str  # The last lines, indented.

    def __str__(self) -> str:
        lines = self.failure.describe()
        if self.causes:
            lines += [str(self.causes[0]), *(f"Also seen ({each.kind}): {each.summary}" for each in self.causes[1:3])]
        elif self.first_error:
            lines += ["The cause is not one that tfbackend knows. The first error was:", indented(self.first_error)]
        if self.next_step:
            lines.append(str(self.next_step))
        return "\n".join(lines) or "The log shows no error."


def explain_file(path: Path, setup: InEffect = _UNKNOWN_SETUP) -> Explanation:
    if path.suffix.lower() in _PACKED:
        unpack = f"{_PACKED[path.suffix.lower()]} {shlex.quote(str(path))}"
        raise BackendError(f"{path} is compressed.", f"Run `{unpack} | tfbackend explain -`.")
    with path.open(encoding="utf-8", errors="replace") as log:
        return explain(log, setup)


def explain_text(text: str, setup: InEffect = _UNKNOWN_SETUP) -> Explanation:
    return explain(io.StringIO(text), setup)


def explain(log: IO[str], setup: InEffect = _UNKNOWN_SETUP) -> Explanation:
    reading = _Reading()
    for block in blocks(log):
        _, marker, latest = block.rpartition(f"\n{ATTEMPT}")
        if marker:
            command, _, latest = latest.partition("\n")
            reading = _Reading(command)
        reading.add(latest)
    return reading.conclusion(setup)


class _Reading:
    """What has been read of one attempt."""

    def __init__(self, command: str = "") -> None:
        self._typed_flags = command.split()
        self._announced_flags: list[str] = []
        self._sightings = Sightings()
        self._first_error = FirstError()
        self._tail = ""

    def add(self, block: str) -> None:
        tail = self._tail + block[1:] if block.startswith("\n") else block
        self._tail = tail[-10 * WIDEST :]
        self._announced_flags = self._announced_flags or flags_in(block)  # Bazel announces them as it starts.
        self._sightings.add(block)
        self._first_error.add(block)

    def conclusion(self, given: InEffect) -> Explanation:
        failure, first_error = self._first_error.failure(), self._first_error.text()
        setup = given.with_evidence([*self._announced_flags, *self._typed_flags], failure)

        def cause(signature: Signature, evidence: str) -> Cause:
            advice = advise(signature, evidence or failure.diagnostic, failure, setup)
            guess = signature.guess or signature.strength < 2 or not self._first_error.holds(evidence)
            return Cause(
                signature.kind, signature.summary, evidence, *advice, guess, signature.defect, signature.transient
            )

        found = [each for each in self._sightings.found(failure) if not (each[0].advisory and first_error)]
        causes: dict[str, Cause] = {}
        for signature, evidence in found:
            if signature.strength > 1 or found[0][0].strength == 1:
                causes.setdefault(signature.kind, cause(signature, evidence))
        guesses = (cause(each, "") for each in signatures() if not each.phrases and each.fits(failure))
        next_step = None if causes else next(guesses, None)
        tail = indented("\n".join(self._tail.splitlines()[-8:]))
        return Explanation(failure, list(causes.values()), next_step, first_error, tail)
