"""Which symbols of real, tiny binaries are undefined."""

import sys
from pathlib import Path

import pytest

from rig import tools, write
from rig.wheels import make_wheel
from tfbackend.host.elf import SystemLibraries
from tfbackend.products.wheel.libraries.linkage import trace
from tfbackend.products.wheel.libraries.symbols import undefined_symbols
from tfbackend.products.wheelfile import open_wheel

pytestmark = pytest.mark.compiler

GONE = "_ZN4demo4GoneEv"


def library(folder, name, source, *flags, compiler=("gcc",)):
    write(folder, {"source.cc": source})
    linking = ["-shared", "-fPIC", f"-Wl,-soname,{name}", "-Wl,--no-as-needed", *flags]
    tools.run(*compiler, folder / "source.cc", *linking, "-o", folder / name)
    return folder / name


def calling(*names):
    """A source that calls demo::Gone and these C functions."""
    declared = "".join(f'extern "C" void {name}();' for name in names)
    return f"{declared} namespace demo {{ void Gone(); void Run() {{ Gone(); {''.join(f'{n}();' for n in names)} }} }}"


def undefined(folder, *libraries):
    system = SystemLibraries([], temporary_folders=[])
    with open_wheel(make_wheel(folder, {f"demo/{path.name}": path.read_bytes() for path in libraries})) as wheel:
        linkage = trace(wheel, None, system)
    return undefined_symbols(linkage.binaries, linkage.symbols, system, Path(sys.executable)).by_member


def test_python_the_system_and_the_wheels_other_libraries_define_symbols(tmp_path):
    core = library(tmp_path, "core.so", calling("PyErr_Clear", "getpid", "PyNever_Was", "__asan_init"), "-fno-builtin")
    assert undefined(tmp_path, core) == {"demo/core.so": ["PyNever_Was", GONE]}
    other = library(tmp_path, "other.so", 'namespace demo { void Gone() {} } extern "C" void PyNever_Was() {}')
    assert undefined(tmp_path, core, other) == {}


def test_a_hidden_definition_does_not_count_and_a_weak_need_may_stay_open(tmp_path):
    core = library(tmp_path, "core.so", calling() + "__attribute__((weak)) void Maybe(); void Try() { Maybe(); }")
    other = library(tmp_path, "other.so", "namespace demo { void Gone() {} }", "-fvisibility=hidden")
    assert undefined(tmp_path, core, other) == {"demo/core.so": [GONE]}


def test_without_the_driver_only_the_wheels_own_symbols_are_judged(tmp_path):
    driver = library(tmp_path / "elsewhere", "libnvidia-absent.so.1", "")
    framework = library(tmp_path, "libframework.so", "", driver)
    core = library(tmp_path, "core.so", calling("cuInit"), framework)
    assert undefined(tmp_path, core, framework) == {"demo/core.so": [GONE]}


@pytest.mark.parametrize("target", ["riscv64-linux-gnu", "armv7-linux-gnueabihf", "powerpc64-linux-gnu"])
def test_a_wheel_for_another_cpu_is_judged_by_its_own_symbols(tmp_path, target):
    clang = (tools.program("clang-16"), f"--target={target}", "-nostdlib", "-fuse-ld=lld")
    libc = library(tmp_path / "elsewhere", "libc.so.6", "", compiler=clang)
    core = library(tmp_path, "core.so", calling("PyErr_Clear", "getpid"), libc, compiler=clang)
    assert undefined(tmp_path, core) == {"demo/core.so": [GONE]}
