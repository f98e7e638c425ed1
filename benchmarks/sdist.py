"""An sdist of 35,000 files and 400 MB against `tarfile` at the same level, and how it grows from a tenth of that."""

from __future__ import annotations

import itertools
import random
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from measure import example, interleaved, tools

FILES, BYTES = 35_000, 400_000_000
HOOK = "import sys, tfbackend; tfbackend.build_sdist(sys.argv[1]); print(open('/proc/self/status').read())"


def real_text() -> bytes:
    """The headers and Python files of the official wheel, which compress as a checkout does."""
    with zipfile.ZipFile(tools.official_wheel("2.21.0")) as wheel:
        return b"".join(wheel.read(name) for name in wheel.namelist() if name.endswith((".h", ".py")))


def contents(text: bytes) -> Iterator[bytes]:
    generator, start = random.Random(0), 0
    while True:
        size = int(generator.expovariate(FILES / BYTES))
        start = start if start + size < len(text) else 0
        yield text[start : start + size]
        start += size


def measure(text: bytes, count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        checkout, peaks = example(Path(scratch)), []
        for number, content in enumerate(itertools.islice(contents(text), count)):
            path = checkout.root / f"tensorflow/core/part{number // 40:04}/source_file_{number:06}.cc"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        checkout.git("add", "--all")

        def ours() -> None:
            peaks.append(int(checkout.run(sys.executable, "-c", HOOK, checkout.out).partition("VmHWM:")[2].split()[0]))

        def baseline() -> None:
            with tarfile.open(checkout.folder / "baseline.tar.gz", "w:gz", compresslevel=4) as archive:
                archive.add(checkout.root / "tensorflow", "tensorflow")

        new, old = interleaved(3, ours, baseline)
        print(f"{count:,} files: {new:.2f} s against {old:.2f} s, {max(peaks) / 1024:.0f} MB of memory")


source = real_text()
measure(source, FILES // 10)
measure(source, FILES)
