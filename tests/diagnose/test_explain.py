import io
import json
import tracemalloc

import pytest

from rig import tools, write
from tfbackend.diagnose.failures.explain import explain, explain_file, explain_text
from tfbackend.diagnose.failures.in_effect import InEffect
from tfbackend.diagnose.failures.log import blocks
from tfbackend.diagnose.failures.signatures import Matcher, signatures
from tfbackend.state.records import ATTEMPT

NOISE = """\
WARNING: Download from https://mirror.test/a.zip failed: class java.io.FileNotFoundException GET returned 404 Not Found
lib/x.cc:3:1: warning: illegal instruction sequence is deprecated
[1,234 / 15,000] Compiling x.cc; 9s local
"""
DISK_FULL = "ERROR: write (No space left on device)"
WITH_PHRASES = [each for each in signatures() if each.phrases]
FALLBACKS = [each for each in signatures() if not each.phrases]


def as_ci_stores_it(log):
    coloured = log.replace("error", "\x1b[0;1;31merror\x1b[0m").replace("WARNING:", "\x1b[35mWARNING: \x1b[0m")
    return "".join(f"2025-03-31T10:00:00.1234567Z #12 88.1 {line}\r\n" for line in coloured.splitlines())


@pytest.mark.parametrize("dress", [str, as_ci_stores_it])
@pytest.mark.parametrize("signature", WITH_PHRASES, ids=lambda signature: signature.kind)
def test_a_signature_is_the_best_match_for_its_example(signature, dress):
    log = dress(NOISE + signature.example)
    explanation = explain_text(log)
    assert explanation.causes[0].kind == signature.kind
    # Signatures share kinds, and some share summaries, so only the matcher tells which one it was.
    matcher = Matcher()
    for block in blocks(io.StringIO(log)):
        matcher.add(block)
    assert matcher.matches(explanation.failure)[0].signature is signature


@pytest.mark.parametrize("signature", FALLBACKS, ids=lambda signature: signature.kind)
def test_a_fallback_is_the_first_that_fits_its_example(signature):
    explanation = explain_text(signature.example)
    assert (explanation.next_step.kind, explanation.next_step.guess) == (signature.kind, True)
    assert next(each for each in FALLBACKS if each.fits(explanation.failure)) is signature


@pytest.mark.parametrize("dress", [str, as_ci_stores_it])
def test_an_unknown_failure_shows_the_first_error_and_names_no_cause(dress):
    log = NOISE + "ERROR: Compiling a.cc failed\na.cc:1:1: error: expected ';'\nERROR: Build did NOT complete"
    explanation = explain_text(dress(log))
    assert explanation.causes == []
    assert "Compiling a.cc failed" in explanation.first_error
    assert "expected ';'" in explanation.first_error


@pytest.mark.parametrize(
    "line",
    [
        "ERROR: /home/me/.cache/bazel/0ac1060e5c1001d8021/external/a/BUILD:1:1: Compiling a.cc failed",
        "a.cc:5:3: error: expected ';'\n    5 |   if (errno == ENOSPC) Fail(PyExc_MemoryError, \"not enough memory\");",
        "2025-01-01 10:00:00.1: W dso_loader.cc:64] libcudart.so.11.0: cannot open shared object file\nERROR: other",
        "tool: error while loading shared libraries: libcurl.so.4: cannot open shared object file",
        "    Fetching @local_config_xcode; Building xcode-locator\nERROR: other",
        "ld.lld: error: undefined symbol: pybind11_protobuf::Start()",
        "ERROR: No matching distribution found for tensorflow-io-gcs-filesystem",
        "/usr/local/include/python3.11/object.h:1:1: error: expected ';'",
        "  SET PATH=C:\\Windows\\system32;C:\\msys64\\bash.exe\n  SET BAZEL_VC=C:\\VC\nERROR: other",
        'a.cc:2:9: error: "A" redefined [-Werror]',
        "  'build' options: --action_env=NOTE=killed signal terminated program\nERROR: other",
        "ERROR: An error occurred during the fetch of repository 'a':\n"
        "ERROR: Skipping '//b': no such package '@a//': x",
    ],
)
def test_a_phrase_that_is_not_a_complaint_is_no_cause(line):
    assert explain_text(line).causes == []


def test_a_phrase_from_before_the_error_makes_only_a_guess():
    assert not explain_text("ERROR: other\nwrite: No space left on device").causes[0].guess
    assert explain_text("write: No space left on device\nERROR: other").causes[0].guess


def test_a_log_copied_from_a_web_page():
    assert explain_text(DISK_FULL.replace(" ", "\N{NO-BREAK SPACE}")).causes[0].kind == "disk-full"


def test_a_loggers_own_severity_hides_nothing():
    log = "INFO:root:ERROR: /x/BUILD:1:1: Compiling a.cc failed: (Killed): gcc failed: error executing command"
    explanation = explain_text(log)
    assert (explanation.causes[0].kind, explanation.failure.tool) == ("out-of-memory", "gcc")


def test_a_text_is_explained_as_a_file_is(tmp_path):
    text = f"{ATTEMPT}bazel --jobs=8\r\n[1 / 9] Compiling\rWARNING: old\rgcc: fatal error: out of memory allocating\r\n"
    (tmp_path / "log").write_bytes(text.encode())
    assert explain_text(text) == explain_file(tmp_path / "log")
    assert explain_text(text).causes[0].settings == ["jobs = 4"]


@pytest.mark.parametrize("example", [each.example for each in signatures() if each.advisory])
def test_an_advisory_is_named_only_when_nothing_failed(example):
    assert explain_text(example).causes
    assert explain_text(f"{example}\nERROR: other").causes == []


def test_what_an_earlier_attempt_recovered_from_is_not_blamed():
    assert not explain_text(f"{ATTEMPT}bazel\n{DISK_FULL}\n{ATTEMPT}bazel\nERROR: other\n").causes


@pytest.mark.parametrize(
    ("compiler", "flags", "source", "kind"),
    [
        ("g++", ["-std=c++98765"], "", "compiler-too-old"),
        ("g++", ["-march=nonesuch"], "", "cpu-flags"),
        ("g++", ["--cuda-gpu-arch=sm_80"], "", "cuda-config"),
        ("g++", ["-c"], "uint32_t x;", "compiler-too-new"),
        ("g++", ["-S", "-o", "/dev/full"], "int x;", "disk-full"),
        ("clang-16", ["-fuse-ld=absent"], "", "missing-host-tool"),
        ("clang-16", ["-nostdinc++"], "#include <atomic>", "missing-host-tool"),
        ("clang-16", ["-xcuda", "--cuda-gpu-arch=sm_120", "-nocudalib", "-nocudainc"], "", "compute-capability"),
    ],
)
def test_real_compilers_failures(tmp_path, compiler, flags, source, kind):
    write(tmp_path, {"a.cc": source})
    output = tools.run(tools.program(compiler), "-fdiagnostics-color=always", *flags, "a.cc", cwd=tmp_path, ok=False)
    assert explain_text(output).causes[0].kind == kind


@pytest.mark.slow
def test_memory_does_not_grow_with_the_log():
    def peak(megabytes):
        log = io.StringIO(("y" * 1023 + "\n") * 1024 * megabytes + DISK_FULL)
        tracemalloc.start()
        assert explain(log).causes[0].kind == "disk-full"
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(24) < 1.5 * peak(3)


def test_the_command_works_in_any_folder(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(write(tmp_path, {"pyproject.toml": "[project]"}))
    (tmp_path / "log").write_bytes(b"\xef\xbb\xbf\xff" + DISK_FULL.encode())
    (cause,) = json.loads(cli("explain", "log", "--json"))["causes"]
    assert cause["kind"] == "disk-full"
    assert cause.keys() == {"kind", "summary", "evidence", "fix", "settings", "guess", "defect"}
    assert "There is no log" in cli("explain", "absent", code=1)
    assert "No build has left a log" in cli("explain", code=1)


@pytest.mark.parametrize(
    ("edited", "blamed"),
    [
        ("third_party/xla/xla/shape.h", True),
        ("third_party/xla/xla/shape.cc", True),
        ("third_party/xla/xla/reshape.h", False),
    ],
)
def test_an_error_in_an_edited_file_gets_no_guess(edited, blamed):
    log = """\
ERROR: /o/external/local_xla/xla/BUILD:4:1: Compiling xla/shape.cc failed: (Exit 1): clang failed: error executing it
In file included from external/local_xla/xla/shape.cc:3:
external/local_xla/xla/shape.h:9:1: error: expected expression
"""
    explanation = explain_text(log, InEffect(edited=[edited]))
    assert str(explanation).startswith(f"Your change to {edited}") == blamed
    assert explanation.next_step.guess != blamed
    assert "expected expression" in str(explanation)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("a.cc:9:1: fatal error: error writing to /tmp/a.s: No space left on device", "disk-full"),
        ("a.cc:9:1: internal compiler error: Segmentation fault", "compiler-crash"),
        ("In file included from a.cc:1:\nb.h:2:10: fatal error: 'cstddef' file not found", "missing-host-tool"),
    ],
)
def test_an_edit_hides_no_fault_of_the_machine(error, kind):
    log = f"ERROR: /t/BUILD:4:1: Compiling a.cc failed: (Exit 1): gcc failed: error executing it\n{error}\n"
    assert explain_text(log, InEffect(edited=["a.cc"])).causes[0].kind == kind


def test_a_failed_download_names_its_address_once():
    failed = "Error downloading [https://m.test/b.zip, https://a.test/b.zip] to /x/b.zip: Unknown host: a.test"
    log = f"ERROR: /t/r.bzl:1:1: An error occurred during the fetch of repository 'b':\nError in download: {failed}\n"
    said = str(explain_text(f"{log}ERROR: no such package '@@b//': java.io.IOException: {failed}\n"))
    assert said.count("b.zip") == 1
    assert "    https://a.test/b.zip\n    Unknown host: a.test\n" in said
