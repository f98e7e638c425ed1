import io
import json
import tracemalloc

import pytest

from rig import tools, write
from tfbackend.diagnose.failures.explain import explain, explain_text
from tfbackend.diagnose.failures.signatures import signatures
from tfbackend.state.records import ATTEMPT

NOISE = """\
WARNING: Download from https://mirror.test/a.zip failed: class java.io.FileNotFoundException GET returned 404 Not Found
WARNING: Build option --action_env has changed, discarding analysis cache.
lib/x.cc:3:1: warning: illegal instruction sequence is deprecated
[1,234 / 15,000] Compiling x.cc; 9s local
"""
# Written for these tests, in the forms that the tools use.
CASES = {
    "download": [
        "ERROR: java.io.IOException: Error downloading [https://a.test/b.zip] to /x: Unknown host: a.test",
        "WARNING: Download from https://a.test failed: class java.io.IOException connect timed out\n"
        "ERROR: An error occurred during the fetch of repository 'b':",
        "Error in download: PKIX path building failed",
    ],
    "out-of-memory": [
        "x86_64-linux-gnu-g++-13: fatal error: Killed signal terminated program cc1plus",
        "clang-18: error: unable to execute command: Killed",
        "a.cc(9): fatal error C1060: compiler is out of heap space",
        "Server terminated abruptly (error code: 14, error message: '', log file: '/x/jvm.out')",
    ],
    "undeclared-inclusion": [
        "ERROR: /x/BUILD:1:1: Compiling a.c failed: absolute path inclusion(s) found in rule '//:a':"
    ],
    "bazel-version": [
        "ERROR: The project you're trying to build requires Bazel 7.4.1 (specified in /x/.bazelversion)",
        "ERROR: /x/BUILD:1:1: //:a.so: no such attribute 'roots' in 'cc_shared_library' rule",
    ],
    "glibcxx": ["protoc: /lib64/libstdc++.so.6: version `CXXABI_1.3.13' not found (required by protoc)"],
    "cpu-flags": [
        "/bin/bash: line 1: 99 Illegal instruction (core dumped) gen_ops",
        "cc1: error: bad value (\u2018znver4\u2019) for \u2018-march=\u2019 switch",
    ],
    "python-version": [
        "ERROR: tensorflow-2.19.0-cp312-cp312-linux_x86_64.whl is not a supported wheel on this platform."
    ],
    "python-not-on-path": ["/usr/bin/env: \u2018python\u2019: No such file or directory"],
    "compiler-too-new": ["a.h:9:3: error: 'uint8_t' does not name a type"],
    "compiler-too-old": [
        "gcc: error: unrecognized command line option '-std=c++17'",
        "clang: error: unknown argument: '-mavxvnniint8'",
    ],
    "missing-host-tool": [
        "FileNotFoundError: [Errno 2] No such file or directory: 'patchelf'",
        "/bin/bash: xxd: command not found",
    ],
    "compute-capability": ["nvcc fatal   : Unsupported gpu architecture 'compute_35'"],
    "gcc-too-new-for-cuda": [
        "host_config.h:143:2: error: #error -- unsupported GNU version! gcc versions later than 13 are not supported!"
    ],
    "cuda-config": ["gcc: error: unrecognized command-line option '--cuda-gpu-arch=sm_80'"],
    "gpu-toolkit": [
        "Could not find any cudnn.h matching version '9' in any subdirectory:",
        'a.h(4): error: no instance of overloaded function "cub::Load" matches',
    ],
    "config-opt-undefined": ["ERROR: Config value 'opt' is not defined in any .rc file"],
    "wrong-target": [
        "ERROR: no such target '//tensorflow/tools/pip_package:wheel': target 'wheel' not declared in package"
    ],
    "disk-full": ["ERROR: Error downloading [https://a.test] to /x: write (No space left on device)"],
    "macos-xcode": ["xcrun: error: invalid active developer path (/Library/Developer/CommandLineTools)"],
    "windows-setup": ["OSError: [WinError 1314] Dem Client fehlt ein erforderliches Recht"],
    "windows-long-path": ["a.cc : fatal error C1083: Cannot open compiler generated file: '': Invalid argument"],
    "aarch64": ["a.o: relocation truncated to fit: R_AARCH64_JUMP26 against symbol `f'"],
    "import-from-source-dir": [
        "ImportError: Could not import tensorflow. Do not import tensorflow from its source directory"
    ],
    "file-system": ["ERROR: java.io.IOException: unlinkat (/x/python/share/terminfo/E) (Directory not empty)"],
    "configure-script": ['  File "./configure.py", line 9, in main\nAttributeError: no split'],
    "compile": ["a.cc:5:3: error: ignoring return value of function [-Werror,-Wunused-result]"],
    "process-limit": ["/bin/bash: fork: retry: Resource temporarily unavailable"],
    "line-ends": ["gen.sh: line 2: $'\\r': command not found"],
    "wrong-architecture": ["/bin/bash: line 1: bazel-out/bin/protoc: cannot execute binary file: Exec format error"],
    "unknown-config": ["ERROR: Config value 'cpu_fast' is not defined in any .rc file"],
    "system-libs": ["ERROR: /x/a.bzl:3:1: _tf_http_archive rule //external:zlib must create a directory"],
    "tree-defect": [
        "ERROR: /x/BUILD:4:2: in check_deps rule //a:b_check_deps:\nError in fail: a:c cannot depend on a:d.",
        "ERROR: /x/WORKSPACE:3:6: //external:py: no such attribute 'flavour' in 'interpreter' rule",
    ],
    "patch": ["Error in patch: Error applying patch /x/a.patch: Incorrect Chunk: the chunk doesn't match"],
    "sandbox": ['a.cu.cc(3): catastrophic error: cannot open module id file "/tmp/tmpxft_01.module_id"'],
    "unsupported-platform": [
        "ld: unknown options: --version-script",
        'base.h:12:2: error: #error "Unknown target CPU"',
        "Error in fail: No platform declared for host OS linux on arch riscv64",
    ],
    "python-packages": [
        "ERROR: An error occurred during the fetch of repository 'pypi_h5py':\n"
        "Error in fail: whl_library pypi_h5py failed"
    ],
    "android": ["ERROR: /x/BUILD:1:1: no such target '//external:android/crosstool'"],
    "compiler-flag": [
        "gcc: error: unrecognized command-line option '-Wthread-safety'",
        "gcc: error: unrecognized command-line option '-Qunused-arguments'",
    ],
    "compiler-crash": ["a.cc(12): fatal error C1001: Internal compiler error."],
    "shadowed-header": ["/usr/local/include/absl/base/config.h:9:3: error: redefinition of 'Inline'"],
    "linker": [
        "ld.lld: error: version script assignment of 'global' to symbol 'init_a' failed: symbol not defined",
        "a.o:(.debug_aranges+0x6): relocation truncated to fit: R_X86_64_32 against `.debug_info'",
    ],
    "no-pip-install": ["ERROR: Directory '.' is not installable. Neither 'setup.py' nor 'pyproject.toml' found."],
}


def as_ci_stores_it(log):
    coloured = log.replace("error", "\x1b[0;1;31merror\x1b[0m").replace("WARNING:", "\x1b[35mWARNING: \x1b[0m")
    return "".join(f"2025-03-31T10:00:00.1234567Z #12 88.1 {line}\r\n" for line in coloured.splitlines())


@pytest.mark.parametrize("dress", [str, as_ci_stores_it])
@pytest.mark.parametrize(("kind", "log"), [(kind, log) for kind, logs in CASES.items() for log in logs])
def test_each_kind_is_named(kind, log, dress):
    assert explain_text(dress(NOISE + log)).causes[0].kind == kind


def test_every_kind_has_a_case():
    assert {signature.kind for signature in signatures() if signature.phrases} == {*CASES, "full-rebuild"}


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
    assert explain_text(CASES["disk-full"][0].replace(" ", "\N{NO-BREAK SPACE}")).causes[0].kind == "disk-full"


def test_a_loggers_own_severity_hides_nothing():
    log = "INFO:root:ERROR: /x/BUILD:1:1: Compiling a.cc failed: (Killed): gcc failed: error executing command"
    explanation = explain_text(log)
    assert (explanation.causes[0].kind, explanation.failure.tool) == ("out-of-memory", "gcc")


def test_a_rebuild_is_named_only_when_nothing_failed():
    assert [cause.kind for cause in explain_text(NOISE).causes] == ["full-rebuild"]


def test_what_an_earlier_attempt_recovered_from_is_not_blamed():
    assert not explain_text(f"{ATTEMPT}bazel\n{CASES['out-of-memory'][0]}\n{ATTEMPT}bazel\nERROR: other\n").causes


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


def test_memory_does_not_grow_with_the_log():
    def peak(megabytes):
        log = io.StringIO(("y" * 1023 + "\n") * 1024 * megabytes + CASES["disk-full"][0])
        tracemalloc.start()
        assert explain(log).causes[0].kind == "disk-full"
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    signatures()
    assert peak(24) < 1.5 * peak(3)


def test_the_command_works_in_any_folder(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(write(tmp_path, {"pyproject.toml": "[project]"}))
    (tmp_path / "log").write_bytes(b"\xef\xbb\xbf\xff" + CASES["glibcxx"][0].encode())
    (cause,) = json.loads(cli("explain", "log", "--json"))["causes"]
    assert cause["kind"] == "glibcxx"
    assert cause.keys() == {"kind", "summary", "evidence", "fix", "settings", "guess", "defect"}
    assert "There is no log" in cli("explain", "absent", code=1)
    assert "No build has left a log" in cli("explain", code=1)
