import shlex

import pytest

from rig import replace, tools, write
from rig.checkout import add_step
from rig.hosts import LINUX, WINDOWS, plan_for
from rig.wheels import make_wheel
from tfbackend.products.sdk import library_targets

SDK = {
    "tensorflow/include/tensorflow/c.h": "",
    "tensorflow/libtensorflow_cc.so.2": "",
    "tensorflow/libtensorflow_framework.so.2": "__cxx11",
}
LIBRARIES = """
cc_binary(name = "libtensorflow_cc.so.0.1.0", srcs = ["api.cc"], linkshared = True,
          linkopts = ["-Wl,-soname,libtensorflow_cc.so.0"])
filegroup(name = "tensorflow_cc", srcs = ["libtensorflow_cc.so.0.1.0"])
genrule(name = "install_headers", srcs = ["api.h"], outs = ["include"],
        cmd = "mkdir -p $@/tensorflow && cp $< $@/tensorflow")
"""
CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(main CXX)
find_package(TensorFlow REQUIRED)
add_executable(main main.cc)
target_link_libraries(main PRIVATE TensorFlow::TensorFlow)
"""


def test_the_sdk_can_be_moved(tmp_path, cli):
    cli("sdk", make_wheel(tmp_path, SDK, "tensorflow", "2.21.0rc1"), "--prefix", tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    flags = tools.run(
        tools.program("pkg-config"),
        "--cflags",
        "--libs",
        "tensorflow",
        env={"PKG_CONFIG_PATH": str(moved / "lib/pkgconfig")},
    )
    for expected in (
        f"-I{moved}",
        "-D_GLIBCXX_USE_CXX11_ABI=1",
        "--no-as-needed -ltensorflow_cc -ltensorflow_framework",
    ):
        assert expected in flags
    assert (moved / "lib/libtensorflow_cc.so").resolve() == moved / "lib/libtensorflow_cc.so.2"


def test_the_sdk_replaces_its_own_files_and_no_others(tmp_path, cli):
    prefix = tmp_path / "prefix"
    cli("sdk", make_wheel(tmp_path, SDK | {"tensorflow/include/old.h": ""}), "--prefix", prefix)
    cli("sdk", make_wheel(tmp_path, SDK), "--prefix", prefix)
    assert not (prefix / "include/old.h").exists()
    write(prefix, {"include/mine.h": "mine"})
    assert "did not put it there" in cli(
        "sdk", make_wheel(tmp_path, SDK | {"tensorflow/include/mine.h": ""}), "--prefix", prefix, code=1
    )
    assert (prefix / "include/mine.h").read_text() == "mine"


@pytest.mark.parametrize(
    "name", ["tensorflow/include/../../escaped", "/escaped", "C:/escaped", "tensorflow/include/..\\..\\escaped"]
)
def test_no_member_is_written_outside_its_folder(tmp_path, cli, name):
    assert "outside the target folder" in cli(
        "sdk", make_wheel(tmp_path, SDK | {name: ""}), "--prefix", tmp_path / "prefix", code=1
    )
    assert not (tmp_path / "prefix").exists()


def test_library_targets(tree):
    declared = {"tensorflow", "tensorflow_cc", "tensorflow_framework", "install_headers", "tensorflow_dll_import_lib"}

    def names(era, host, **given):
        targets = library_targets(plan_for(tree(era), host, **given), declared, has_openmp=True)
        return [target.partition(":")[2] for target in targets]

    assert names("2.21", LINUX) == []
    assert names("2.15", LINUX, mkl="true", monolithic="true") == [
        "tensorflow",
        "tensorflow_cc",
        "install_headers",
        "libiomp5.so",
    ]
    assert names("2.21", WINDOWS, pywrap="false") == [
        "tensorflow",
        "tensorflow_cc",
        "tensorflow_dll_import_lib",
        "install_headers",
    ]


def test_the_trees_own_library_targets(checkout, tmp_path):
    sources = {"tensorflow/api.h": "int Answer();", "tensorflow/api.cc": "int Answer() { return 42; }"}
    checkout.write({"tensorflow/BUILD": LIBRARIES, **sources})
    prefix = tmp_path / "my sdk"
    goals = ("//third_party/openmp", "libtensorflow", "wheel")
    checkout.tfbackend("build", *goals, "--prefix", prefix, "--out", checkout.out, monolithic="true")
    assert checkout.log.count("tfbackend: running") == 1
    assert "monolithic" in checkout.compiled_with()["features"]
    assert "libtensorflow_cc.so.0.1.0" in {path.name for path in prefix.glob("lib/lib*")}
    assert all("tensorflow" in path.name for path in prefix.glob("lib/lib*"))
    write(
        tmp_path, {"main.cc": '#include <cstdio>\n#include "tensorflow/api.h"\nint main() { printf("%d", Answer()); }'}
    )
    found = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = tools.run(tools.program("pkg-config"), "--cflags", "--libs", "tensorflow", env=found)
    tools.run("g++", "main.cc", *shlex.split(flags), cwd=tmp_path)
    assert tools.run(tmp_path / "a.out") == "42"

    write(tmp_path, {"CMakeLists.txt": CMAKE_PROJECT})
    tools.run(tools.program("cmake"), "-B", "cmake", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    tools.run("cmake", "--build", "cmake", cwd=tmp_path)
    assert tools.run(tmp_path / "cmake/main") == "42"


@pytest.mark.parametrize("name", ["a:b", "a,b", "a;b", "$a", 'a"b'])
def test_a_prefix_that_would_not_stay_one_path_is_refused(tmp_path, cli, name):
    assert "Choose another folder" in cli("sdk", make_wheel(tmp_path, SDK), "--prefix", tmp_path / name, code=1)


def test_libraries_by_way_of_the_wheel(checkout, tmp_path):
    add_step(checkout, "touch $@")
    checkout.write({"minitf/include/api.h": "header", "minitf/libtensorflow_cc.so.2": "library"})
    replace(checkout.root / "minitf/BUILD", '[":step", ', '["include/api.h", "libtensorflow_cc.so.2", ')
    checkout.tfbackend("build", "libtensorflow", "--prefix", tmp_path)
    assert (tmp_path / "lib/libtensorflow_cc.so").read_text() == "library"
    assert (tmp_path / "include/api.h").read_text() == "header"


def test_a_wheel_built_with_libcxx_gives_its_flags_and_the_headers_that_it_keeps_elsewhere(tmp_path, cli):
    moved = ["protobuf+/third_party/utf8_range/utf8_validity.h", "xla++ext+ml_dtypes_py/ml_dtypes/include/float8.h"]
    files = SDK | {f"tensorflow/include/external/{name}": "" for name in moved}
    files["tensorflow/libtensorflow_framework.so.2"] = "_ZNSt3__112basic_string"
    prefix = tmp_path / "prefix"
    assert "needs Clang, libc++ and C++20" in cli("sdk", make_wheel(tmp_path, files), "--prefix", prefix)
    query = [tools.program("pkg-config"), "tensorflow"]
    environ = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    assert tools.run(*query, "--variable=cxxflags", env=environ).split() == ["-std=c++20", "-stdlib=libc++"]
    assert "GLIBCXX" not in tools.run(*query, "--cflags", env=environ)
    assert (prefix / "include/utf8_validity.h").exists()
    assert (prefix / "include/ml_dtypes/include/float8.h").exists()


def test_protobufs_generated_headers_are_where_tensorflows_include_them(tmp_path, cli):
    protobuf = "tensorflow/include/google/protobuf"
    made = {
        f"{protobuf}/_virtual_imports/{name}_proto/google/protobuf/{name}.pb.h": "made" for name in ("any", "empty")
    }
    cli("sdk", make_wheel(tmp_path, SDK | made | {f"{protobuf}/empty.pb.h": "own"}), "--prefix", tmp_path / "prefix")
    headers = tmp_path / "prefix/include/google/protobuf"
    assert [(headers / name).read_text() for name in ("any.pb.h", "empty.pb.h")] == ["made", "own"]
