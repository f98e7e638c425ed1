"""The example, built as packagers and clusters build: with their compilers, their variables and their Bazel."""

import hashlib
import json
import shlex
import subprocess
import sys
import zipfile

import pytest

from rig import replace, tools, write
from rig.checkout import NO_DOWNLOADS, QUICK_START, WHEEL_TARGET, add_step, add_tool, executed, member
from tfbackend.files import remove

LMOD = "/usr/share/lmod/lmod/libexec/lmod"
BUILD = shlex.join([sys.executable, "-m", "tfbackend", "build", "--json"])
CROSSTOOL = """
load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
TOOLS = "ar cpp gcc gcov ld llvm-cov nm objcopy objdump strip".split(" ")
filegroup(name = "none")
cc_toolchain_suite(name = "suite", toolchains = {"k8": ":own", "aarch64": ":own"})
cc_toolchain(name = "own", toolchain_config = ":config", all_files = ":none", compiler_files = ":none",
             dwp_files = ":none", linker_files = ":none", objcopy_files = ":none", strip_files = ":none")
cc_toolchain_config(
    name = "config", cpu = "k8", compiler = "gcc", toolchain_identifier = "own", host_system_name = "local",
    target_system_name = "local", target_libc = "local", abi_version = "local", abi_libc_version = "local",
    cxx_builtin_include_directories = ["/"], compile_flags = ["-DMINITF_MKL"], link_libs = ["-lstdc++"],
    tool_paths = {name: "/usr/bin/" + name for name in TOOLS},
)
"""


def needs_site_library(checkout, prefix):
    """Install a header and a static library under `prefix`, and have the example use both."""
    write(prefix, {"include/site.h": 'extern "C" int site(void);\n', "lib/site.c": "int site(void) { return 7; }\n"})
    tools.run("sh", "-c", "gcc -fPIC -c site.c && ar rcs libsite.a site.o", cwd=prefix / "lib")
    replace(checkout.root / "minitf/kernel.cc", "total = 0", "total = site()")
    replace(
        checkout.root / "minitf/kernel.cc",
        '#include "minitf/kernel.h"',
        '#include <site.h>\n#include "minitf/kernel.h"',
    )
    replace(checkout.root / "minitf/BUILD", 'hdrs = ["kernel.h"],', 'hdrs = ["kernel.h"], linkopts = ["-lsite"],')


def in_shell(checkout, set_up, **env):
    """Build in a new shell, and return the JSON."""
    script = f"{set_up} && {BUILD} --out {checkout.out}"
    return json.loads(checkout.run("bash", "-c", script, env=env, stderr=subprocess.PIPE))


def count_of_zero(checkout):
    folder = checkout.unpacked(checkout.wheel)
    return int(tools.run(sys.executable, "-c", "import minitf; print(minitf.count_bits(0))", cwd=folder))


def test_under_lmod(checkout, tmp_path):
    needs_site_library(checkout, tmp_path / "site")
    add_tool(checkout)
    modules = {
        "modules/GCC/13.lua": f'prepend_path("PATH", "{tools.conda_gcc()}/bin")\nsetenv("CC", "gcc")\n',
        "modules/site/1.lua": f'prepend_path("CPATH", "{tmp_path}/site/include")\n'
        f'prepend_path("LIBRARY_PATH", "{tmp_path}/site/lib")\n',
    }
    write(tmp_path, modules)
    checkout.env |= {"MODULEPATH": str(tmp_path / "modules"), "TFBUILD_ENV": "CPATH LIBRARY_PATH"}
    load = f'eval "$({tools.program(LMOD)} bash load GCC site)"'
    assert in_shell(checkout, load)["compiler"].startswith("gcc 13.")
    assert count_of_zero(checkout) == 7
    assert in_shell(checkout, load, UNRELATED="1")["actions_run"] == 0
    assert executed(checkout.bazel("build", WHEEL_TARGET)) == 0  # With no module loaded.


def test_in_a_conda_compiler_environment(checkout, tmp_path):
    needs_site_library(checkout, tmp_path)
    prefix = tools.conda_gcc()
    activate = f"""export CONDA_PREFIX={prefix} PATH={prefix}/bin:$PATH CPPFLAGS="-isystem {tmp_path}/include"
export LDFLAGS=-L{tmp_path}/lib; for script in {prefix}/etc/conda/activate.d/*.sh; do . "$script" >&2; done"""
    checkout.env["TFBUILD_ENV"] = "CFLAGS CXXFLAGS CPPFLAGS LDFLAGS"
    assert in_shell(checkout, activate)["compiler"].startswith("gcc 13.")
    assert count_of_zero(checkout) == 7
    assert str(prefix) in tools.run("readelf", "--dynamic", checkout.folder / "unpacked/minitf/_core.so")
    assert in_shell(checkout, activate)["actions_run"] == 0
    assert executed(checkout.bazel("build", WHEEL_TARGET)) == 0


@pytest.mark.parametrize(("name", "real"), [("gcc", "gcc"), ("clang", "clang-16")])
def test_through_a_link_to_a_wrapper_with_variables_and_binutils_of_its_own(checkout, tmp_path, name, real):
    files = {"wrapper": f'#!/bin/sh\n[ "${{0##*/}}" = {name} ] && exec "${{SPACK_CC:?}}" "$@"\n'}
    for program in ("as", "ld", "ar"):
        files[f"binutils/{program}"] = (
            f'#!/bin/sh\necho "{program} $*" >> {tmp_path}/ran\nexec /usr/bin/{program} "$@"\n'
        )
    write(tmp_path, files)
    (tmp_path / name).symlink_to("wrapper")
    checkout.env |= {"CC": str(tmp_path / name), "SPACK_CC": tools.program(real), "TFBUILD_ENV": "SPACK_*"}
    checkout.env["PATH"] = f"{tmp_path}/binutils:{checkout.env['PATH']}"
    assert checkout.compiled_with(checkout.build())["compiler"] == name
    if name == "gcc":  # Clang has an assembler inside, and takes the linker beside it.
        ran = (tmp_path / "ran").read_text().splitlines()
        assert any(line.startswith("as ") and "kernel" in line for line in ran)
        assert any(line.startswith("ld ") and ("_core" in line or "@" in line) for line in ran)
        assert "gold" not in tools.run("readelf", "--notes", checkout.folder / "unpacked/minitf/_core.so")


def test_with_a_custom_crosstool(checkout):
    checkout.write({"own/BUILD": CROSSTOOL})
    flags = "--crosstool_top=//own:suite"
    assert "mkl" in checkout.compiled_with(checkout.build(bazel_flags=flags, env={"CC": "/absent"}))["features"]
    said = checkout.tfbackend("build", bazel_flags=f"{flags} --cpu=aarch64", ok=False)
    assert "would be tagged for aarch64, but its binaries are for x86_64" in said


def test_pythonpath_is_the_same_through_every_frontend(checkout):
    add_step(checkout, "echo $$PYTHONPATH > $@")
    checkout.env |= {"PYTHONPATH": "/sw/python", "TFBUILD_ENV": "PYTHONPATH"}
    assert member(checkout.build(), "minitf/step.txt") == "/sw/python\n"
    for frontend in (["pip", "wheel", "-w"], ["build", "--wheel", "-o"], ["uv", "build", "--wheel", "-o"]):
        checkout.run(*checkout.PYTHON, *frontend, checkout.out, ".")
        assert member(checkout.wheel, "minitf/step.txt") == "/sw/python\n"
        assert checkout.actions == 0


def test_a_label_and_the_record_of_a_build(checkout):
    checkout.build()
    remove(checkout.out)
    record = in_shell(checkout, "true", TFBUILD_LABEL="avx2")
    assert record["wheel"] == str(checkout.wheel)
    assert record["sha256"] == hashlib.sha256(checkout.wheel.read_bytes()).hexdigest()
    assert (record["commit"], record["dirty"]) == (checkout.git("rev-parse", "HEAD").strip(), False)
    assert (record["settings"]["label"], record["bazel"], record["cuda"], record["actions_run"]) == (
        "avx2",
        "7.7.1",
        None,
        0,
    )
    assert "version: minitf 0.1.0.dev0+avx2" in checkout.tfbackend("verify", checkout.wheel)
    checkout.write({"untracked": ""})
    assert not in_shell(checkout, "true")["dirty"]
    checkout.append(".gitignore", "more\n")
    assert in_shell(checkout, "true")["dirty"]


def test_bazel_through_tfbackend(checkout):
    checkout.append("minitf/BUILD", 'sh_test(name = "test", srcs = ["test.sh"], data = [":_core.so"])\n')
    checkout.write({"minitf/test.sh": "#!/bin/sh\nexit 1\n"})
    checkout.env |= {"TFBUILD_ENV": "SITE=1", "TFBUILD_DISK_CACHE": "false"}
    checkout.build()
    listed = checkout.tfbackend("bazel", "query", "deps(//minitf:kernel, 1)")
    assert "//minitf:kernel.cc" in listed
    assert executed(checkout.tfbackend("bazel", "build", WHEEL_TARGET)) == 0
    said = checkout.run("sh", "-c", f"{sys.executable} -m tfbackend bazel test -s //minitf:test; echo status $?")
    assert said.endswith("status 3\n")
    assert "action 'Testing //minitf:test'" in said
    assert "Compiling" not in said
    said = checkout.tfbackend("bazel", "-C", "opt=true", "build", "--nobuild", WHEEL_TARGET)
    assert "because `opt` changed from its default to true" in said


def test_with_no_network_no_git_a_read_only_home_and_no_isolation(fresh, tmp_path):
    checkout = fresh()
    remove(checkout.root / ".git")
    tools.run("git", "init", checkout.folder)  # As a packager's recipe is in a repository of its own.
    checkout.run("git", "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-m.")
    write(checkout.home, {".bazelrc": "build --no-such-flag\n"})
    checkout.write({".bazelversion": "*\n", "site.rc": NO_DOWNLOADS + QUICK_START + "startup --max_idle_secs=20\n"})
    del checkout.env["TFBUILD_STATE_DIR"]
    checkout.env |= {"TMPDIR": str(tmp_path), "TFBUILD_STARTUP_FLAGS": "--nohome_rc --nosystem_rc --bazelrc=site.rc"}
    checkout.env.pop("XDG_CACHE_HOME", None)
    confined = [
        tools.program("bwrap"),
        "--dev-bind",
        "/",
        "/",
        "--ro-bind",
        checkout.home,
        checkout.home,
        "--unshare-net",
    ]
    pip = shlex.join([*checkout.PIP, "wheel", "--no-build-isolation", "--no-deps", "-w", str(checkout.out), "."])
    script = f"{pip} >&2 && {BUILD} && {sys.executable} -m tfbackend bazel shutdown"
    record = json.loads(checkout.run(*confined, "sh", "-c", script, stderr=subprocess.PIPE))
    assert (record["commit"], record["dirty"], record["actions_run"]) == (None, None, 0)
    assert record["log"].startswith(f"{tmp_path}/tfbackend-state-")
    assert zipfile.is_zipfile(checkout.wheel)
