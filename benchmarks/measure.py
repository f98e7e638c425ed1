"""What the benchmarks share. They use the tests' rig, so run them with the Python that scripts/test.py made."""

from __future__ import annotations

import compileall
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from rig import tools
from rig.checkout import NO_DOWNLOADS, Checkout, executed
from tfbackend.about import PACKAGE

__all__ = ["Checkout", "example", "executed", "interleaved", "seconds", "slow_example", "tools"]

FILES = 20
SLOW = '#include <regex>\nbool Matches{0}(const char* text) {{ return std::regex_match(text, std::regex("{0}")); }}\n'


def example(folder: Path) -> Checkout:
    """With Bazel's JVM as users have it, and not tuned as in the tests."""
    compileall.compile_dir(PACKAGE, quiet=1)  # As an installer does.
    checkout = Checkout(folder)
    (checkout.home / ".bazelrc").write_text(NO_DOWNLOADS)
    return checkout


def slow_example(folder: Path) -> Checkout:
    """The example, with C++ files added until it takes about a minute on one core."""
    checkout = example(folder)
    checkout.write({f"minitf/slow{number}.cc": SLOW.format(number) for number in range(FILES)})
    rules = checkout.root / "minitf/BUILD"
    rules.write_text(rules.read_text().replace('["kernel.cc"]', 'glob(["kernel.cc", "slow*.cc"])'))
    checkout.env |= {"CC": "gcc", "JAVA_HOME": str(tools.bazel(checkout.version).parent.parent / "lib/jvm")}
    checkout.commit()
    return checkout


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def interleaved(rounds: int, *works: Callable[[], object]) -> list[float]:
    """The median of each, taking turns so that a slow spell of the machine falls on all alike."""
    return [statistics.median(times) for times in zip(*([seconds(work) for work in works] for _ in range(rounds)))]
