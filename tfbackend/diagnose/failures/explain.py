"""Says what failed in a log, why, and what to do."""

from __future__ import annotations

import io
from pathlib import Path
from typing import IO, NamedTuple

from tfbackend.diagnose.failures.in_effect import InEffect, flags_in
from tfbackend.diagnose.failures.log import MAX_WIDTH, as_text, blocks, indented
from tfbackend.diagnose.failures.signatures import WEAK, Matcher, Signature, advise, signatures
from tfbackend.diagnose.failures.structure import Failure, FirstError
from tfbackend.state.records import ATTEMPT

_NOTHING_KNOWN = InEffect()


class Cause(NamedTuple):
    kind: str
    summary: str
    evidence: str
    fix: str
    settings: list[str]  # The lines for `[tool.tfbuild]` of the first cure that has any.
    guess: bool
    defect: bool  # The tree is at fault.
    transient: bool  # Trying again may be enough.

    def __str__(self) -> str:
        heading, verb, advice = ("Guess", "would be", "Try") if self.guess else ("Cause", "is", "Fix")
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


def explain_file(path: Path, in_effect: InEffect = _NOTHING_KNOWN) -> Explanation:
    with path.open("rb") as file, as_text(file, path) as log:
        return explain(log, in_effect)


def explain_text(text: str, in_effect: InEffect = _NOTHING_KNOWN) -> Explanation:
    return explain(io.StringIO(text, newline=None), in_effect)  # Line ends are translated, as a file's are.


def explain(log: IO[str], in_effect: InEffect = _NOTHING_KNOWN) -> Explanation:
    attempt = _Attempt()
    for block in blocks(log):
        _, marker, latest = block.rpartition(f"\n{ATTEMPT}")
        if marker:  # The build was retried, so what came before did not end it.
            command, _, latest = latest.partition("\n")
            attempt = _Attempt(command)
        attempt.add(latest)
    return attempt.explain(in_effect)


class _Attempt:
    """Collects what the log shows of one run of Bazel."""

    def __init__(self, command: str = "") -> None:
        self._command_flags = command.split()
        self._announced_flags: list[str] = []
        self._matcher = Matcher()
        self._first_error = FirstError()
        self._tail = ""

    def add(self, block: str) -> None:
        self._tail = (self._tail + block.removeprefix("\n"))[-10 * MAX_WIDTH :]
        self._announced_flags = self._announced_flags or flags_in(block)  # Bazel announces them as it starts.
        self._matcher.add(block)
        self._first_error.add(block)

    def explain(self, in_effect: InEffect) -> Explanation:
        failure, first_error = self._first_error.failure(), self._first_error.text()
        in_effect = in_effect.with_evidence([*self._announced_flags, *self._command_flags], failure)

        def cause(signature: Signature, evidence: str = "") -> Cause:
            advice = advise(signature, evidence or failure.diagnostic, failure, in_effect)
            return Cause(
                kind=signature.kind,
                summary=signature.summary,
                evidence=evidence,
                fix=advice.text,
                settings=advice.settings,
                guess=signature.guess or signature.strength == WEAK or not self._first_error.includes(evidence),
                defect=signature.defect,
                transient=signature.transient,
            )

        matches = [each for each in self._matcher.matches(failure) if not (each.signature.advisory and first_error)]
        by_kind: dict[str, Cause] = {}
        for match in [each for each in matches if each.signature.strength > WEAK] or matches:
            by_kind.setdefault(match.signature.kind, cause(match.signature, match.evidence))
        fallbacks = (cause(each) for each in signatures() if not each.phrases and each.fits(failure))
        return Explanation(
            failure=failure,
            causes=list(by_kind.values()),
            next_step=None if by_kind else next(fallbacks, None),
            first_error=first_error,
            tail=indented("\n".join(self._tail.splitlines()[-8:])),
        )
