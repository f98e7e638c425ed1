"""The tests' equipment: checkouts, described machines, real tools and loopback servers."""

import contextlib
import ctypes
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
EXAMPLES = PROJECT / "examples"
WORK = PROJECT / ".work"


def write(root, files):
    """Write files given as {path: text}. One that starts with #! is made executable."""
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        if text.startswith("#!"):
            path.chmod(0o755)
    return root


def append(path, text):
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def replace(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


@contextlib.contextmanager
def obeying_file_modes():
    """Have files' modes bind this thread even if it is root's, so that a mode can stand for another user's file."""
    libc = ctypes.CDLL(None)
    version_3, dac_override_and_read_search = 0x20080522, 0b110
    header, capabilities = (ctypes.c_uint32 * 2)(version_3, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, capabilities) == 0
    effective = capabilities[0]
    capabilities[0] &= ~dac_override_and_read_search
    assert libc.capset(header, capabilities) == 0
    try:
        yield
    finally:
        capabilities[0] = effective
        assert libc.capset(header, capabilities) == 0
