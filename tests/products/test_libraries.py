"""A wheel that is delivered has the libraries that it needs."""

import re
import zipfile

from rig import replace, tools, write
from rig.checkout import member
from rig.hosts import plan_for
from rig.wheels import make_wheel
from tfbackend.products.wheel.libraries import check
from tfbackend.products.wheel.libraries.linkage import trace
from tfbackend.products.wheelfile import check_record, open_wheel
from tfbackend.state.cache import Cache

LIBRARY = "libminiomp.so"


def libraries(wheel):
    with open_wheel(wheel) as opened:
        check_record(opened)
        return sorted(each.filename for each in opened.members() if "/lib" in each.filename)


def test_the_mkl_wheel_imports_after_everything_is_pruned(fresh, tmp_path):
    checkout, python = fresh(), tools.virtual_environment(tmp_path / "venv")
    checkout.run(*checkout.PIP, "--python", python, "install", "-C", "mkl=true", ".")
    first = checkout.build(mkl="true").read_bytes()
    assert "Adding" not in checkout.said
    (added,) = libraries(checkout.wheel)
    assert added.endswith(LIBRARY)

    # The wheel rule's own output stays the same when only the library changes.
    replace(checkout.root / "third_party/openmp/threads.cc", "return 1", "return 2")
    assert checkout.build(mkl="true").read_bytes() != first
    assert checkout.actions == 3

    checkout.append("minitf/report.py", "# Edited.\n")
    assert "# Edited." in member(checkout.build(mkl="true"), "minitf/report.py")

    checkout.tfbackend("cache", "prune", "--all")
    assert "mkl" in tools.run(python, "-c", "import minitf; print(minitf.build_options())")


def test_a_moved_binary_is_pointed_at_a_chain_of_libraries(checkout):
    rules = """
cc_binary(name = "libinner.so", srcs = ["inner.cc"], linkshared = True)
cc_binary(name = "libouter.so", srcs = ["outer.cc", ":libinner.so"], linkshared = True)
"""
    sources = {"inner.cc": "int Inner() { return 7; }", "outer.cc": "int Inner();\nint Outer() { return Inner(); }"}
    write(
        checkout.root / "deep/down/here",
        {"BUILD": f'package(default_visibility = ["//visibility:public"]){rules}', **sources},
    )
    checkout.append(
        "deep/down/here/BUILD", 'cc_binary(name = "moved.so", srcs = ["moved.cc", ":libouter.so"], linkshared = True)'
    )
    checkout.write({"deep/down/here/moved.cc": 'int Outer();\nextern "C" int Answer() { return Outer(); }'})
    rule = 'genrule(name = "move", srcs = ["//deep/down/here:moved.so"], outs = ["moved.so"], cmd = "cp $< $@")\n'
    checkout.append("minitf/BUILD", rule)
    replace(checkout.root / "minitf/BUILD", '[":_core.so"]', '[":_core.so", ":move"]')
    assert libraries(checkout.build()) == ["minitf.libs/libinner.so", "minitf.libs/libouter.so"]
    with zipfile.ZipFile(checkout.wheel) as wheel:
        wheel.extractall(checkout.out)
    call = "import ctypes; print(ctypes.CDLL('minitf/moved.so').Answer())"
    assert tools.run(checkout.PYTHON[0], "-c", call, cwd=checkout.out) == "7\n"


def test_a_library_that_nothing_has_is_named_and_the_wheel_is_kept(checkout, tmp_path):
    tools.run("gcc", "-shared", "-x", "c", "/dev/null", "-o", tmp_path / "libelsewhere.so")
    flags = f"--linkopt=-L{tmp_path} --linkopt=-Wl,--no-as-needed --linkopt=-lelsewhere"
    said = checkout.tfbackend("build", "--out", checkout.out, bazel_flags=flags, ok=False)
    assert "libelsewhere.so, for minitf/_core.so" in said
    assert member(re.search("The finished wheel is at (.*)", said)[1], "minitf/__init__.py")
    assert not list(checkout.out.glob("*"))

    findable = {"LD_LIBRARY_PATH": str(tmp_path)}
    assert libraries(checkout.build(bazel_flags=flags, env=findable)) == []
    (tmp_path / "libelsewhere.so").unlink()
    assert "libelsewhere.so" in checkout.tfbackend("build", bazel_flags=flags, env=findable, ok=False)
    checkout.build(bazel_flags=flags, skip_checks="libraries")


def test_an_undefined_symbol_is_named_and_the_wheel_is_kept(checkout):
    checkout.append("minitf/kernel.cc", "namespace minitf { int Forgotten(int); int used = Forgotten(1); }\n")
    said = checkout.run(*checkout.PIP, "wheel", "-w", checkout.out, ".", ok=False)
    assert "minitf::Forgotten(int), for minitf/_core.so" in said
    assert not list(checkout.out.glob("*"))
    kept = checkout.unpacked(re.search("The finished wheel is at (.*)", said)[1])
    assert "undefined symbol: _ZN6minitf9ForgottenEi" in tools.run(*checkout.PYTHON, "minitf", cwd=kept, ok=False)


def test_a_wheel_is_checked_again_only_if_more_than_python_has_changed(tree, tmp_path, monkeypatch):
    plan, cache, checked = plan_for(tree()), Cache(), []
    monkeypatch.setattr(check, "trace", lambda wheel, *rest: checked.append(wheel) or trace(wheel, *rest))
    for mode, python, times_checked in ((0o755, b"a", 1), (0o755, b"a", 1), (0o755, b"b", 1), (0o644, b"b", 2)):
        wheel = make_wheel(tmp_path, {"demo/module.py": python})
        with zipfile.ZipFile(wheel, "a") as archive:
            script = zipfile.ZipInfo("demo/run")
            script.external_attr = mode << 16
            archive.writestr(script, "")
        check.loadable(wheel, plan, cache, None, tmp_path)
        assert len(checked) == times_checked
