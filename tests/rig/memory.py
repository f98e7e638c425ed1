"""Programs that take a chosen amount of memory, at about a compiler's pace."""

import contextlib
import sys
import threading

import psutil

from rig import write
from rig.checkout import processes

# It takes `megabytes`, holds them for a moment, and then becomes the program that follows, if any.
_HOG = """#!{python} -S
import os, sys, time
with open("{folder}/starts", "a") as starts:
    starts.write(".")
held = []
for _ in range({megabytes} // 20):
    held.append(b"x" * (20 << 20))
    time.sleep(0.05)
time.sleep(0.4)
if sys.argv[1:]:
    os.execvp(sys.argv[1], sys.argv[1:])
"""


def hog(folder, megabytes):
    name = f"hog-{megabytes}"
    return write(folder, {name: _HOG.format(python=sys.executable, folder=folder, megabytes=megabytes)}) / name


def hogs_in(folder):
    return processes(lambda words: words[1:2] == ["-S"] and words[2].startswith(f"{folder}/hog-"))


@contextlib.contextmanager
def sampling(folder):
    """Yields a list that gains, several times a second, the MB that each hog holds."""
    samples, finished = [], threading.Event()

    def sample():
        while not finished.wait(0.1):
            with contextlib.suppress(psutil.NoSuchProcess):
                samples.append([each.memory_info().rss >> 20 for each in hogs_in(folder)])

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        finished.set()
        thread.join()
