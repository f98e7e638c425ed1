"""What `explain` reads of a failure's structure, and the advice that it gives a particular build."""

import json
import re
import shlex
import string

import pytest

from rig import tools, write
from tfbackend.diagnose.failures.explain import explain_text
from tfbackend.diagnose.failures.in_effect import FACTS, InEffect
from tfbackend.diagnose.failures.signatures import signatures
from tfbackend.diagnose.failures.structure import Failure
from tfbackend.settings.model import DECLARATIONS
from tfbackend.settings.pyproject import parse_toml
from tfbackend.settings.sources import load_settings

BASE = "/home/me/.cache/bazel/0123/external"


def failed(action, tool, target, *diagnostics, package=f"{BASE}/png"):
    headline = (
        f"ERROR: {package}/BUILD:5:11: {action} failed: (Exit 1): {tool} failed: error executing CppCompile command"
        f" (from target {target}) /usr/bin/{tool} -Werror -MD ... (remaining 9 arguments skipped)"
    )
    return "\n".join([headline, *diagnostics, "Target //a:wheel failed to build", "ERROR: Build did NOT complete"])


def in_png(tool, diagnostic="external/png/a.cc:3:1: error: expected ';'"):
    return failed("Compiling a.cc", tool, "@@png//:png", diagnostic)


def prefixed(log):
    return "".join(
        f"2025-03-31 10:00:{n:02},7 - INFO - \x1b[1m{line}\x1b[0m\r\n" for n, line in enumerate(log.split("\n"))
    )


STRUCTURES = {
    in_png("gcc"): Failure(
        "execution",
        "Compiling a.cc",
        "@@png//:png",
        "png",
        "dependency",
        "gcc",
        "external/png/a.cc:3:1: error: expected ';'",
    ),
    failed(
        "Compiling b.cc [for tool]",
        "clang",
        "//b:b",
        "b.cc:1:1: warning: old",
        "/usr/include/c.h:2:2: error: no",
        package="/tf/b",
    ): Failure("execution", "Compiling b.cc", "//b:b", "", "machine", "clang", "/usr/include/c.h:2:2: error: no"),
    failed(
        "Linking x/libx.so",
        "clang",
        "@local_xla//x:x",
        "ld: odd",
        "clang: error: linker command failed",
        package=f"{BASE}/local_xla/x",
    ): Failure("execution", "Linking x/libx.so", "@local_xla//x:x", "local_xla", "tree", "clang", "ld: odd"),
    "ERROR: An error occurred during the fetch of repository 'local_config_x':\n   Traceback:\n"
    "Error in fail: Repository command failed\nit is odd": Failure(
        "fetch", "", "", "local_config_x", "machine", "", "it is odd"
    ),
    "ERROR: /tf/BUILD:1:1: declared output 'a' was not created by genrule.\n"
    + failed("Executing genrule //:a", "bash", "//:a", "sed: error: odd", package="/tf"): Failure(
        "execution", "Executing genrule //:a", "//:a", "", "tree", "bash", "sed: error: odd"
    ),
    "ERROR: /tf/a/BUILD:4:2: in odd rule //a:b:\nError in fail: no\n"
    "ERROR: Analysis of target '//c:d' failed; build aborted": Failure(
        "analysis", "", "//a:b", "", "tree", "", "Error in fail: no"
    ),
}


@pytest.mark.parametrize("dress", [str, prefixed])
@pytest.mark.parametrize("log", STRUCTURES, ids=lambda log: STRUCTURES[log].diagnostic)
def test_an_unknown_failure_gets_its_structure_and_a_marked_guess(log, dress):
    explanation = explain_text(dress(log))
    assert explanation.failure == STRUCTURES[log]
    assert explanation.causes == []
    said = str(explanation)
    assert all(part in said for part in ("What failed: ", "Whose code: ", "Guess (", "Try: "))


@pytest.mark.parametrize(
    ("log", "tool"),
    [
        (in_png("cc").removeprefix("ERROR: "), "cc"),
        (in_png("cc").replace("/png/BUILD", "/p\n    ng/BUILD"), "cc"),
        ("./a/k.h(48): error: no instance", "nvcc"),
        (in_png("crosstool_wrapper_driver_is_not_gcc", "./a/k.h(48): error: no instance"), "nvcc"),
    ],
)
def test_an_excerpt_as_people_paste_it_still_shows_the_tool(log, tool):
    explanation = explain_text(log)
    assert (explanation.failure.phase, explanation.failure.tool) == ("execution", tool)
    assert explanation.next_step.guess


def test_a_diagnostic_is_found_behind_pages_of_warnings_and_across_blocks():
    start = "x" * 1023 + "\n"
    log = start * 1023 + in_png("gcc", "a.cc:1:1: warning: old\n" * 2000 + "a.cc:9:1: error: late")
    assert explain_text(log).failure.diagnostic == "a.cc:9:1: error: late"


@pytest.mark.parametrize(("tool", "lines"), [("gcc", ['compiler = "clang"']), ("clang-18", [])])
def test_the_compiler_that_failed_is_not_suggested(tool, lines):
    assert explain_text(in_png(tool)).next_step.settings == lines


NO_LIBDEVICE = "clang: error: cannot find libdevice for sm_89"


@pytest.mark.parametrize(
    ("log", "in_effect"),
    [
        (NO_LIBDEVICE, InEffect({"cuda_compiler": "nvcc"})),
        (NO_LIBDEVICE, InEffect(flags=["--config=cuda_nvcc"])),
        (f"  'build' options: --config=opt --config=cuda_nvcc\n{NO_LIBDEVICE}", InEffect()),
        (f"$ bazel --batch build --config=nvcc_clang //a:wheel\n{NO_LIBDEVICE}", InEffect()),
    ],
)
def test_what_is_in_effect_is_not_suggested(log, in_effect):
    assert explain_text(NO_LIBDEVICE).causes[0].settings == ['cuda_compiler = "nvcc"']
    (cause,) = explain_text(log, in_effect).causes
    assert cause.settings == []
    assert "nvcc" not in cause.fix


@pytest.mark.parametrize(
    ("log", "in_effect"),
    [
        ("ld.lld: error: a.o: relocation R_AARCH64_CALL26 out of range", InEffect()),
        ("java.lang.OutOfMemoryError: Java heap space", InEffect({"startup_flags": ["--host_jvm_args=-Xmx16g"]})),
        ("gen: Illegal instruction", InEffect({"opt": False, "bazel_flags": ["--copt=-mavx2"]})),
        ("catastrophic error: cannot open module id file", InEffect(flags=["--spawn_strategy=standalone"])),
    ],
)
def test_nor_is_what_is_in_effect_by_another_name(log, in_effect):
    assert explain_text(log, in_effect).causes[0].settings == []


@pytest.mark.parametrize(
    "damage", [{"settings": []}, {"settings": {"bazel_flags": None}, "versions": {"compiler": ""}}]
)
def test_a_damaged_record_still_gets_advice(damage):
    assert explain_text(NO_LIBDEVICE, InEffect.of_record(damage)).causes[0].settings


def test_a_header_for_c_goes_to_the_c_compiler():
    log = failed("Compiling a.c", "gcc", "//:a", "a.c:1:1: error: unknown type name 'uint8_t'")
    assert "--conlyopt=-includestdint.h" in explain_text(log).causes[0].settings[0]


def test_a_line_keeps_the_flags_that_are_there():
    log = "ld.lld: error: version script assignment of 'global' to symbol 'a' failed: symbol not defined"
    mine = ['--copt=-DNAME="a b"', "--linkopt=-Wl,--undefined-version"]
    (line,) = explain_text(log, InEffect({"bazel_flags": mine})).causes[0].settings
    assert parse_toml(line) == {"bazel_flags": [*mine, "--host_linkopt=-Wl,--undefined-version"]}


@pytest.mark.parametrize(("flags", "lines"), [(["--jobs=16", "--jobs=6"], ["jobs = 3"]), (["--jobs=1"], []), ([], [])])
def test_jobs_are_halved_from_what_last_ran(flags, lines):
    killed = "gcc: fatal error: Killed signal terminated program cc1plus"
    assert explain_text(killed, InEffect(flags=flags)).causes[0].settings == lines


@pytest.mark.parametrize(
    ("target", "diagnostic", "names"),
    [
        ("avx512fp16", "/tmp/cc.s:1: Error: no such instruction: `vaddph %zmm0'", ["avx512fp16", "avxvnniint8"]),
        (
            "avxvnniint8",
            "gcc: error: unrecognized command-line option '-mavxvnniint8'; did you mean '-mavx512vnnigfni'?",
            ["avxvnniint8"],
        ),
        ("neoni8mm", "cc1: error: invalid feature modifier 'i8mm' in '-march=armv8.2-a+i8mm+fp16'", ["arm_i8mm"]),
    ],
)
def test_the_instruction_set_is_named_with_those_that_would_fail_next(target, diagnostic, names):
    log = failed("Compiling k.c", "gcc", f"@XNNPACK//:{target}_kernels", diagnostic, package=f"{BASE}/XNNPACK")
    explanation = explain_text(log)
    assert explanation.failure.repository == "XNNPACK"
    (line,) = explanation.causes[0].settings
    assert parse_toml(line)["bazel_flags"] == [f"--define=xnn_enable_{name}=false" for name in names]


def test_a_defect_is_called_one():
    said = str(explain_text("ERROR: /x/BUILD:4:2: in check_deps rule //a:b_check_deps:"))
    assert "a defect in the tree, and not in this machine" in said


def test_every_cure_names_real_settings_with_values_that_they_take(tmp_path):
    blanks = dict.fromkeys(("repository", "name", "header", "fewer_jobs", "option", "dialect"), "2") | {
        "xnnpack_flags": "--define=a=b"
    }
    for cure in (cure for signature in signatures() for cure in signature.cures):
        assert {*cure.needs, *cure.unless} <= {*DECLARATIONS, *FACTS}
        lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in cure.set.items())
        write(tmp_path, {"pyproject.toml": f"[tool.tfbuild]\n{string.Template(lines).substitute(blanks)}"})
        assert load_settings(tmp_path, {}, {}).shown().keys() == cure.set.keys()


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("compiler", "flags", "source"),
    [
        ("g++", "-Wall -Werror", "void f() { int unused; }"),
        ("g++", "-O2 -Wall -Werror", "int a[2]; int f() { return a[5]; }"),
        ("clang-16", "-Wall -Werror", "void f() { int unused; }"),
        ("clang-16", "-Werror -Wno-from-the-future", ""),
        ("clang-16", "", "int wide = 300; char narrow{wide};"),
        ("g++", "", "uint8_t x;"),
        ("g++", "", "#include <cstddef>\nstd::unique_ptr<int> x;"),
        ("clang-16", "", "uint64_t x;"),
        ("clang-16", "", "#include <cstddef>\nstd::string x;"),
        ("g++", "", "#include <cstddef>\nint x = std::numeric_limits<int>::max();"),
    ],
)
def test_the_printed_flag_cures_a_real_compiler(tmp_path, compiler, flags, source):
    write(tmp_path, {"a.cc": source})
    command = [*shlex.split(flags), "-c", "a.cc"]
    output = tools.run(tools.program(compiler), *command, cwd=tmp_path, ok=False)
    (line,) = explain_text(output).causes[0].settings
    cure = parse_toml(line)["bazel_flags"][0].partition("=")[2]
    tools.run(tools.program(compiler), cure, *command, cwd=tmp_path)  # Bazel puts it before a rule's own flags.


@pytest.mark.parametrize(
    ("repository", "whose"),
    [
        ("protobuf+", "protobuf, a dependency"),
        ("xla++third_party_ext+ducc", "ducc, a dependency"),
        ("xla+", "the checkout's own"),
        ("rules_ml_toolchain++cuda_configure_ext+local_config_cuda", "what is installed on this machine"),
    ],
)
def test_a_repository_is_known_by_its_bzlmod_name(repository, whose):
    log = f"ERROR: {BASE}/{repository}/BUILD:1:1: Compiling a.cc failed: (Exit 1)\n"
    log += f"external/{repository}/a.cc:1:1: error: no"
    assert f"Whose code: {whose}" in "\n".join(explain_text(log).failure.describe())


def test_a_cure_for_one_dependency_matches_its_files_under_bzlmod():
    source = "external/rules++extension+upb/a.c"
    log = failed("Compiling a.c", "clang", "@@rules++extension+upb//:a", f"{source}:1:1: error: no [-Werror,-Wvla]")
    flag = parse_toml(explain_text(log).causes[0].settings[0])["bazel_flags"][0]
    assert re.match(flag.removeprefix("--per_file_copt=").partition("@")[0], source)


@pytest.mark.parametrize(("flags", "dialect"), [([], "17"), (["--cxxopt=-std=c++20", "--cxxopt=-std=c++14"], "20")])
def test_the_cure_for_an_old_dialect_is_the_trees_own(flags, dialect):
    log = 'a.h:1:1: error: #error "C++ versions less than C++17 are not supported."'
    assert f"--host_cxxopt=-std=c++{dialect}" in explain_text(log, InEffect(flags=flags)).causes[0].settings[0]
