"""Parses the first error in a log: Bazel's phase, the action, whose code it is, the tool and its diagnostic."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from tfbackend.diagnose.failures.log import MAX_WIDTH, is_harmless
from tfbackend.tree.dependencies import plain_name

Phase = Literal["", "options", "fetch", "loading", "analysis", "execution"]
Owner = Literal["", "tree", "dependency", "machine"]

_LONGEST_REPORT = 1 << 18  # A compiler may print pages of warnings between Bazel's line and its own error.
_CONTEXT_LINES = 8
_COMPARED_WIDTH = 60  # Only the start of a line of evidence is verbatim, since a long one loses its middle.

# The group is the prefix of a CI or a wrapper.
_BAZEL_ERROR = re.compile(
    r"^(?:(.{0,80}?)\b(?:ERROR|FATAL)(?::|\])(?! Build did NOT complete)"
    r"|\S*BUILD\S*:\d+:\d+: .*? failed: )"  # As it is often pasted, without its first word.
)
_ANY_ERROR = re.compile(
    _BAZEL_ERROR.pattern + r".*|^.*\b(?:error(?: [A-Z]+\d+)?|[A-Z]\w+Error|Error in \w+): .*"
    r"|^.*: (?:more )?(?:undefined references? to|multiple definition of) .*",
    re.MULTILINE,
)
_ERROR_WORDS = ("rror", "ERROR", "FATAL", " failed: ", "undefined ref", "multiple def")  # A quick prefilter.
_DIAGNOSTIC = re.compile(
    r"(?<![-=\w])(?:[Ee]rror(?: [A-Z]+\d+| in \w+)?|fatal *|[A-Z]\w+(?:Error|Exception)) ?: |undefined references? to"
    r"|multiple definition of|relocation truncated|Undefined symbols|No such file or directory|: not found"
    r"|command not found|Permission denied|Segmentation fault|cannot find |error while loading"
)
_NOISE = re.compile(
    r"\[[\d,]+ / [\d,]+\]|\b(INFO|WARNING|DEBUG|FAILED):|^Target .* failed|^Use --|^(Load|Analyz)ing:"
    r"|Build did NOT complete|^# (Configuration|Execution platform):"
)
_GENERIC_FAILURE = re.compile(r"ld returned \d+ exit status|linker command failed|Repository command failed")

_ACTION = re.compile(
    r"(?:ERROR: (?![A-Z]:)|:\d+:\d+: )([A-Z](?:(?!: ).|(?<=table): )*?)(?: \[for \w+\])? failed(?::| \()"
)
_TOOL = re.compile(r"\):? (\S+) failed: error executing")
_TARGET = re.compile(r"(?:from target|rule|genrule|target) '?(@{0,2}[\w.+~-]*//[^\s')]*[^\s'):])")
_FETCHED = re.compile(r"fetch of repository '([^']+)'|fetching \w+ rule //external:([\w.+~-]+)")
_REPOSITORY = re.compile(r"(?:\bexternal[/\\]+|@@?)([\w.+~-]+)[/\\]")
_SOURCE_FILE = re.compile(r"(?<!\S)(\S+\.\w+|\S+/c\+\+/\S+?)(?::\d+|\(\d+(?:,\d+)?\)) ?:")
_NVCC_DIAGNOSTIC = re.compile(r"\.\w+\(\d+\): (catastrophic )?error: ")
_SYSTEM_FOLDER = re.compile(r"/(usr|opt|nix|Library|Applications)/|.*/(include/c\+\+|lib/gcc|lib/clang|MSVC)/")
# The first that matches is taken.
_PHASES: dict[Phase, re.Pattern[str]] = {
    "options": re.compile(r"Unrecognized option|Config values? |Invalid options syntax|While parsing option|startup"),
    "fetch": re.compile(r"Error (in )?download|no such package '@[^']*': (?!BUILD file|The repository|Unable to)"),
    "analysis": re.compile(
        r"Analysis of target|: in \w+ (attribute of \w+ )?(rule|aspect) |resolving toolchains|not visible from"
        r"|[Cc]onfigurable attribute|cycle in dependency graph"
    ),
    "loading": re.compile(
        r"no such (target|package|attribute)|[Ee]rror loading|repository mapping|Skipping '|\.bzl|BUILD|WORKSPACE"
    ),
}
_VENDORED = ("local_xla", "local_tsl", "xla", "tsl", "org_tensorflow")  # Repositories that are part of the tree.


class Failure(NamedTuple):
    """Where a build first failed. A field that the log does not show is empty."""

    phase: Phase = ""
    action: str = ""  # In Bazel's words: "Compiling a.cc"
    target: str = ""
    repository: str = ""  # As Bazel names its folder. Empty for the checkout itself.
    owner: Owner = ""  # Whose code the diagnostic is about.
    tool: str = ""
    diagnostic: str = ""

    def describe(self) -> list[str]:
        repository = plain_name(self.repository)
        doing: dict[Phase, str] = {
            "options": "Reading Bazel's options",
            "fetch": f"Fetching {repository or 'a dependency'}",
            "loading": "Loading the build files",
            "analysis": f"Analysing {self.target or 'the build'}",
            "execution": self.action or "An action",
        }
        owners: dict[Owner, str] = {
            "tree": "the checkout's own",
            "dependency": f"{repository}, a dependency that the tree downloads",
            "machine": "what is installed on this machine, as the build uses it",
        }
        lines = []
        if self.phase:
            tool = f", with {self.tool}" if self.tool else ""
            lines.append(f"What failed: {doing[self.phase]}{tool}")
        if self.owner:
            lines.append(f"Whose code: {owners[self.owner]}")
        return lines


class FirstError:
    """Collects the report of a log's first error: its line, and a bounded amount of what follows."""

    def __init__(self) -> None:
        self._report = ""

    def add(self, block: str) -> None:
        if self._report:
            self._report += block[: _LONGEST_REPORT - len(self._report)]
        elif any(word in block for word in _ERROR_WORDS):
            for found in _ANY_ERROR.finditer(block):
                if not is_harmless(found[0]):
                    self._report = block[found.start() : found.start() + _LONGEST_REPORT]
                    return

    def text(self) -> str:
        """The error's line and a few that follow it, skipping ahead to the diagnostic if that is far down."""
        first, *context = self._lines()
        start = next((number for number, line in enumerate(context) if _is_diagnostic(line)), 0)
        if start < _CONTEXT_LINES:
            start = 0
        return "\n".join(line[:MAX_WIDTH] for line in (first, *context[start : start + _CONTEXT_LINES]))

    def includes(self, evidence: str) -> bool:
        """Whether one of these lines is part of the error's report, or there is no error to compare them with."""
        return not self._report or any(line[:_COMPARED_WIDTH] in self._report for line in evidence.splitlines())

    def failure(self) -> Failure:
        headline, details = _headline_and_details(self._lines())
        diagnostic = _diagnostic(details) or headline
        return _parse(headline, details, diagnostic)._replace(diagnostic=diagnostic[:MAX_WIDTH])

    def _lines(self) -> list[str]:
        """The report's lines, without progress messages and the prefix that a CI or a wrapper puts before each."""
        lines = self._report.split("\n")
        prefix = re.escape(_first_group(_BAZEL_ERROR, lines[0]))
        with_any_numbers = re.compile("^" + re.sub(r"\d+", r"\\d+", prefix))  # It may hold the time.
        first, *rest = (with_any_numbers.sub("", line).rstrip() for line in lines)
        return [first, *(line for line in rest if line and not _NOISE.search(line))]


def _headline_and_details(lines: list[str]) -> tuple[str, list[str]]:
    """Bazel's first error line, if there is one, and the other lines before its second."""
    errors = [number for number, line in enumerate(lines) if _BAZEL_ERROR.match(line)]
    if not errors:
        return "", lines
    if "was not created" in lines[errors[0]]:  # The action's own failure comes next.
        errors = [number for number in errors if "was not created" not in lines[number]] or errors
    headline = lines[errors[0]]
    end = errors[1] if len(errors) > 1 else len(lines)
    return headline, [line for line in lines[:end] if line != headline]


def _parse(headline: str, details: list[str], diagnostic: str) -> Failure:
    if fetched := _FETCHED.search(headline):
        repository = fetched[1] or fetched[2]
        return Failure(phase="fetch", repository=repository, owner=_owner(repository))
    unwrapped = " ".join([headline, *details[:3]])  # Some tools break Bazel's long line.
    tool = "nvcc" if _NVCC_DIAGNOSTIC.search(diagnostic) else _first_group(_TOOL, unwrapped)
    action = "" if "Analysis of" in headline else _first_group(_ACTION, unwrapped)
    source = "" if diagnostic == headline else _first_group(_SOURCE_FILE, diagnostic)
    target = _first_group(_TARGET, headline)
    repository = _first_group(_REPOSITORY, headline.partition(" failed")[0])  # Bazel's line starts at the BUILD file.
    if action or tool or (source and not headline):
        # An error in a header is its owner's, whoever included it. A .s file is only the compiler's output.
        if source and not source.endswith(".s"):
            repository = _first_group(_REPOSITORY, source)
        owner = _owner(repository, source)
        return Failure(phase="execution", action=action, target=target, repository=repository, owner=owner, tool=tool)
    for phase, pattern in _PHASES.items():
        if pattern.search(headline or diagnostic):
            owner = "" if phase == "options" else _owner(repository)
            if owner == "machine":  # The build files that describe it come from the tree's templates.
                owner = "tree"
            return Failure(phase=phase, target=target, repository=repository, owner=owner)
    return Failure()


def _is_diagnostic(line: str) -> bool:
    return bool(_DIAGNOSTIC.search(line)) and not is_harmless(line)


def _diagnostic(details: list[str]) -> str:
    for line, following in zip(details, [*details[1:], ""]):
        if _is_diagnostic(line):
            if not _GENERIC_FAILURE.search(line):
                return line.strip()
            # The real message follows that of a repository rule, and comes before that of a linker's driver.
            return (following if "Repository" in line else details[0]).strip()
    return ""


def _owner(repository: str, source: str = "") -> Owner:
    repository = plain_name(repository)
    if not repository:
        return "machine" if _SYSTEM_FOLDER.match(source) else "tree"
    if repository.startswith(("local_config_", "local_execution_config_")):
        return "machine"
    return "tree" if repository in _VENDORED else "dependency"


def _first_group(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text)
    return found[1] if found and found[1] else ""
