"""The first failure in a log, as Bazel reports it: the phase, the action, whose code, the tool and its diagnostic."""

from __future__ import annotations

import re
from typing import NamedTuple

from tfbackend.diagnose.failures.log import WIDEST, is_harmless

_LONGEST_REPORT = 1 << 18  # A compiler may print pages of warnings between Bazel's line and its own error.
_CONTEXT_LINES = 8
_SHOWN_WHOLE = 60  # Of a line of evidence, whose middle may be left out.

_BAZELS_ERROR = re.compile(
    r"^(?:(?P<prefix>.{0,80}?)\b(?:ERROR|FATAL)(?::|\])(?! Build did NOT complete)"
    r"|\S*BUILD\S*:\d+:\d+: .*? failed: )"  # As it is often pasted, without its first word.
)
_ANY_ERROR = re.compile(
    _BAZELS_ERROR.pattern + r".*|^.*\b(?:error(?: [A-Z]+\d+)?|[A-Z]\w+Error|Error in \w+): .*"
    r"|^.*: (?:more )?(?:undefined references? to|multiple definition of) .*",
    re.MULTILINE,
)
_IN_ANY_ERROR = ("rror", "ERROR", "FATAL", " failed: ", "undefined ref", "multiple def")  # Far quicker to look for.
_DIAGNOSTIC = re.compile(
    r"(?<![-=\w])(?:[Ee]rror(?: [A-Z]+\d+| in \w+)?|fatal *|[A-Z]\w+(?:Error|Exception)) ?: |undefined references? to"
    r"|multiple definition of|relocation truncated|Undefined symbols|No such file or directory|: not found"
    r"|command not found|Permission denied|Segmentation fault|cannot find |error while loading"
)
_CHATTER = re.compile(
    r"\[[\d,]+ / [\d,]+\]|\b(INFO|WARNING|DEBUG|FAILED):|^Target .* failed|^Use --|^(Load|Analyz)ing:"
    r"|Build did NOT complete|^# (Configuration|Execution platform):"
)
_SAYS_ONLY_THAT_IT_FAILED = re.compile(r"ld returned \d+ exit status|linker command failed|Repository command failed")

_ACTION = re.compile(
    r"(?:ERROR: (?![A-Z]:)|:\d+:\d+: )([A-Z](?:(?!: ).|(?<=table): )*?)(?: \[for \w+\])? failed(?::| \()"
)
_TOOL = re.compile(r"\):? (\S+) failed: error executing")
_TARGET = re.compile(r"(?:from target|rule|genrule|target) '?(@{0,2}[\w.+~-]*//[^\s')]*[^\s'):])")
_FETCHED = re.compile(r"fetch of repository '([^']+)'|fetching \w+ rule //external:([\w.+~-]+)")
_REPOSITORY = re.compile(r"(?:\bexternal[/\\]+|@@?)([\w.+~-]+)[/\\]")
_SOURCE_FILE = re.compile(r"(?<!\S)(\S+\.\w+|\S+/c\+\+/\S+?)(?::\d+|\(\d+(?:,\d+)?\)) ?:")
_IN_NVCCS_FORM = re.compile(r"\.\w+\(\d+\): (catastrophic )?error: ")
_SYSTEM_FOLDER = re.compile(r"/(usr|opt|nix|Library|Applications)/|.*/(include/c\+\+|lib/gcc|lib/clang|MSVC)/")
# By what an error says. The first that fits is taken.
_PHASES = {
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
_VENDORED = ("local_xla", "local_tsl", "xla", "tsl", "org_tensorflow")  # Folders of the checkout, or of its kin.


class Failure(NamedTuple):
    """What is unknown is empty."""

    phase: str = ""  # options, fetch, loading, analysis or execution
    action: str = ""  # In Bazel's words: "Compiling a.cc"
    target: str = ""
    repository: str = ""  # Empty for the checkout itself.
    owner: str = ""  # Whose code is at the diagnostic: tree, dependency or machine.
    tool: str = ""
    diagnostic: str = ""

    def describe(self) -> list[str]:
        doing = {
            "options": "Reading Bazel's options",
            "fetch": f"Fetching {self.repository or 'a dependency'}",
            "loading": "Loading the build files",
            "analysis": f"Analysing {self.target or 'the build'}",
            "execution": self.action or "An action",
        }
        owners = {
            "tree": "the checkout's own",
            "dependency": f"{self.repository}, a dependency that the tree downloads",
            "machine": "what is installed on this machine, as the build uses it",
        }
        lines = []
        if self.phase:
            lines.append(f"What failed: {doing[self.phase]}{f', with {self.tool}' if self.tool else ''}")
        if self.owner:
            lines.append(f"Whose code: {owners[self.owner]}")
        return lines


class FirstError:
    """Collects a log from its first error on, as far as that error's report may reach."""

    def __init__(self) -> None:
        self._report = ""

    def add(self, block: str) -> None:
        if self._report:
            self._report += block[: _LONGEST_REPORT - len(self._report)]
        elif any(part in block for part in _IN_ANY_ERROR):
            found = next((found for found in _ANY_ERROR.finditer(block) if not is_harmless(found[0])), None)
            self._report = block[found.start() : found.start() + _LONGEST_REPORT] if found else ""

    def text(self) -> str:
        """The error, and the few lines from its diagnostic on."""
        if not self._report:
            return ""
        first, *context = self._lines()
        start = next((number for number, line in enumerate(context) if _is_diagnostic(line)), 0)
        if start < _CONTEXT_LINES:
            start = 0
        return "\n".join(line[:WIDEST] for line in (first, *context[start : start + _CONTEXT_LINES]))

    def holds(self, evidence: str) -> bool:
        """Whether one of these lines is part of the error's report, or there is no error to compare them with."""
        return not self._report or any(line[:_SHOWN_WHOLE] in self._report for line in evidence.splitlines())

    def failure(self) -> Failure:
        lines = self._lines() if self._report else []
        bazels = [number for number, line in enumerate(lines) if _BAZELS_ERROR.match(line)]
        if len(bazels) > 1 and "was not created" in lines[bazels[0]]:  # The action's own failure comes next.
            bazels = [number for number in bazels if "was not created" not in lines[number]] or bazels
        headline = lines[bazels[0]] if bazels else ""
        details = [line for line in lines[: bazels[1] if len(bazels) > 1 else None] if line != headline]
        diagnostic = _diagnostic(details) or headline

        if fetched := _FETCHED.search(headline):
            repository = fetched[1] or fetched[2]
            return Failure("fetch", "", "", repository, _owner(repository), "", diagnostic[:WIDEST])
        unwrapped = " ".join([headline, *details[:3]])  # Some tools break Bazel's long line.
        tool = "nvcc" if _IN_NVCCS_FORM.search(diagnostic) else _first_group(_TOOL, unwrapped)
        action = "" if "Analysis of" in headline else _first_group(_ACTION, unwrapped)
        source = _first_group(_SOURCE_FILE, diagnostic) if diagnostic != headline else ""
        phase = "execution" if action or tool or (source and not headline) else _phase(headline or diagnostic)
        target = _first_group(_TARGET, headline)
        if not phase:
            return Failure(diagnostic=diagnostic[:WIDEST])
        # A header's fault is its owner's, whoever included it. For the rest, Bazel's line starts at the BUILD file.
        in_a_source = phase == "execution" and source and not source.endswith(".s")  # That is the compiler's output.
        culprit = source if in_a_source else headline.partition(" failed")[0]
        repository = _first_group(_REPOSITORY, culprit)
        owner = "machine" if not repository and _SYSTEM_FOLDER.match(source) else _owner(repository)
        if phase == "options":
            owner = ""
        elif phase != "execution" and owner == "machine":  # Those build files come from the tree's templates.
            owner = "tree"
        return Failure(phase, action, target, repository, owner, tool, diagnostic[:WIDEST])

    def _lines(self) -> list[str]:
        """The lines that say something, without what a CI or a wrapper puts before each."""
        first, *rest = self._report.split("\n")
        found = _BAZELS_ERROR.match(first)
        prefix = re.compile("^" + re.sub(r"\d+", r"\\d+", re.escape(found["prefix"] or "" if found else "")))
        first, *rest = (prefix.sub("", line).rstrip() for line in (first, *rest))
        return [first, *(line for line in rest if line and not _CHATTER.search(line))]


def _is_diagnostic(line: str) -> bool:
    return bool(_DIAGNOSTIC.search(line)) and not is_harmless(line)


def _diagnostic(details: list[str]) -> str:
    for line, following in zip(details, [*details[1:], ""]):
        if _is_diagnostic(line):
            if not _SAYS_ONLY_THAT_IT_FAILED.search(line):
                return line.strip()
            # A repository's command has its own words printed next, and a linker's came before.
            return (following if "Repository" in line else details[0]).strip()
    return ""


def _phase(error: str) -> str:
    return next((phase for phase, pattern in _PHASES.items() if pattern.search(error)), "")


def _owner(repository: str) -> str:
    if repository.startswith(("local_config_", "local_execution_config_")):
        return "machine"
    return "tree" if not repository or repository in _VENDORED else "dependency"


def _first_group(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text)
    return found[1] if found else ""
