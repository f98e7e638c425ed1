"""Says what failed in a log, why, and what to do."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from tfbackend.diagnose.failures.in_effect import InEffect, flags_in
from tfbackend.diagnose.failures.log import MAX_WIDTH, as_text, blocks, indented
from tfbackend.diagnose.failures.signatures import WEAK, Matcher, Signature, advise, signatures
from tfbackend.diagnose.failures.structure import Failure, FirstError
from tfbackend.state.records import ATTEMPT

_NOTHING_KNOWN = InEffect()
# The group is what Bazel says of a failed action before it quotes the command, which fills several rows.
_COMMAND = re.compile(r"( failed: (?:\([^)]*\): )?\S+ failed): error executing .*")
_FAILED_DOWNLOAD = re.compile(r"Error downloading \[(?P<addresses>[^]]*)\] to .*?: (?P<reason>.*)")
_NEVER_AN_EDITS_FAULT = {"disk-full", "out-of-memory", "compiler-crash"}
_AT_A_LINE = re.compile(r"([\w./+~-]+\.\w+)(?::\d+|\(\d+[,\d]*\))")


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
        parts = (f"{heading} ({self.kind}): {self.summary}{blame}", _shown(self.evidence), f"{advice}: {self.fix}")
        return "\n".join(filter(None, parts))


class Explanation(NamedTuple):
    failure: Failure
    causes: list[Cause]  # Likeliest first.
    next_step: Cause | None  # A guess from the failure's structure alone, where no cause is known.
    first_error: str
    tail: str  # The last lines, indented.
    edited_file: str = ""  # The user's own change that does not compile, if that is the failure.

    def __str__(self) -> str:
        if self.edited_file:
            diagnostic = [line for line in self.first_error.splitlines() if not _COMMAND.search(line)]
            return "\n".join([f"Your change to {self.edited_file} does not compile:", indented("\n".join(diagnostic))])
        lines = self.failure.describe()
        if self.causes:
            others = (f"Also seen ({each.kind}): {each.summary}" for each in self.causes[1:3])
            lines += [str(self.causes[0]), *others]
        elif self.first_error:
            lines += ["The cause is not one that tfbackend knows. The first error was:", _shown(self.first_error)]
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
        # A known cause stands unless it is about code, and the error is in the very file that was edited.
        evidence = failure.diagnostic if by_kind else first_error
        edited_file = (
            "" if by_kind.keys() & _NEVER_AN_EDITS_FAULT else _edited_file(failure, evidence, in_effect.edited)
        )
        if edited_file:
            summary = f"Your change to {edited_file} does not compile."
            own = Cause(
                "compile", summary, failure.diagnostic, "Mend it.", [], guess=False, defect=False, transient=False
            )
            return Explanation(failure, [], own, first_error, tail="", edited_file=edited_file)
        fallbacks = (cause(each) for each in signatures() if not each.phrases and each.fits(failure))
        return Explanation(
            failure=failure,
            causes=list(by_kind.values()),
            next_step=None if by_kind else next(fallbacks, None),
            first_error=first_error,
            tail=indented("\n".join(self._tail.splitlines()[-8:])),
        )


def _edited_file(failure: Failure, evidence: str, edited: Sequence[str]) -> str:
    """A changed file at which a compiler's diagnostic points. No guess about compilers can then be better."""
    if failure.phase != "execution" or failure.owner != "tree" or not _AT_A_LINE.search(failure.diagnostic):
        return ""
    # XLA and TSL are repositories inside the checkout, so Bazel gives their files other paths.
    named = [re.sub(r"^(\./|external/[^/]+/)", "", path) for path in _AT_A_LINE.findall(evidence)]
    return next((name for path in named for name in edited if f"/{name}".endswith(f"/{path}")), "")


def _shown(evidence: str) -> str:
    """Lines of a log, indented, without Bazel's quoted commands, and with a failed download told once."""
    if download := _FAILED_DOWNLOAD.search(evidence):
        original = download["addresses"].split(", ")[-1]  # Mirrors come first, and the reason is the last one's.
        return indented(f"{original}\n{download['reason'].replace(original, 'it').partition(' and referenced by')[0]}")
    return indented(_COMMAND.sub(r"\1", evidence))
