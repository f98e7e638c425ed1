"""What `tfbackend explain` does with a compressed log, and with standard input."""

import bz2
import gzip
import io
import lzma
import re
import shlex
import sys
import zipfile

import pytest

from rig import tools
from tfbackend.diagnose.failures.log import as_text
from tfbackend.errors import BackendError

LOG = b"ERROR: write (No space left on device)\n"
EXPLAIN = f"{shlex.quote(sys.executable)} -m tfbackend explain"


def zipped(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("build.log", data)
    return archive.getvalue()


def zstd_frame(data):
    """A frame with one raw block, of less than 256 bytes."""
    return b"\x28\xb5\x2f\xfd\x20" + bytes([len(data)]) + (len(data) << 3 | 1).to_bytes(3, "little") + data


COMPRESSED = [
    pytest.param("gunzip -c", gzip.compress(LOG), id="gzip"),
    pytest.param("bzcat", bz2.compress(LOG), id="bzip2"),
    pytest.param("xzcat", lzma.compress(LOG), id="xz"),
    pytest.param("zstdcat", zstd_frame(LOG), id="zstd"),
    pytest.param("zstdcat", b"\x50\x2a\x4d\x18\0\0\0\0" + zstd_frame(LOG), id="pzstd"),
    pytest.param("unzip -p", zipped(LOG), id="zip"),
]


class SlowPipe(io.RawIOBase):
    """Delivers one byte at a time."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[:1])


@pytest.mark.parametrize(("command", "data"), COMPRESSED)
def test_a_compressed_file_of_any_name_gets_the_command_that_unpacks_it(tmp_path, cli, command, data):
    path = tmp_path / "a b.log"
    path.write_bytes(data)
    said = cli("explain", path, code=1)
    assert f"{path} is compressed" in said
    assert shlex.split(re.search(r"`(.*) \| tfbackend explain -`", said)[1]) == [*command.split(), str(path)]


@pytest.mark.parametrize(("command", "data"), COMPRESSED)
def test_a_compressed_stream_is_recognised_however_slowly_it_arrives(command, data):
    with pytest.raises(BackendError, match=f"(?s)Standard input is compressed.*`{command} FILE"):
        as_text(io.BufferedReader(SlowPipe(data)))


@pytest.mark.parametrize(("name", "start"), [("a.log.gz", b""), ("a.log", b"BZh9 "), ("a.log", b"PKG ")])
def test_text_is_read_whatever_it_resembles(tmp_path, cli, name, start):
    (tmp_path / name).write_bytes(start + LOG)
    assert "Cause (disk-full)" in cli("explain", tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "ok", "expected"),
    [
        ("gunzip -c a.log | {} -", True, "Cause (disk-full)"),
        ("{} - </dev/null", True, "The log shows no error."),
        ("cat a.log | {} -", False, "Standard input is compressed."),
        ("cat a.log | {} /dev/stdin", False, "/dev/stdin is compressed."),
        ("{} - <&-", False, "Standard input is closed or cannot be read"),
        ("{} - 0>/dev/null", False, "Standard input is closed or cannot be read"),  # As nohup leaves it.
    ],
)
def test_standard_input(tmp_path, script, ok, expected):
    (tmp_path / "a.log").write_bytes(gzip.compress(LOG))
    said = tools.run("sh", "-c", script.format(EXPLAIN), cwd=tmp_path, ok=ok)
    assert expected in said
    assert "Traceback" not in said
