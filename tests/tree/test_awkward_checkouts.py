import sys

from rig import tools
from rig.checkout import WHEEL_TARGET, executed
from tfbackend.files import remove


def test_a_read_only_tree_with_a_stale_rc(fresh):
    checkout = fresh()
    checkout.write({".tf_configure.bazelrc": "build --config=mkl\n", ".bazelrc.user": "build --config=monolithic\n"})
    read_only = [tools.program("bwrap"), "--dev-bind", "/", "/", "--ro-bind", checkout.root, checkout.root]
    checkout.run(*read_only, *checkout.PIP, "wheel", "-w", checkout.out, ".")
    assert checkout.compiled_with()["features"] == ["cpu", "monolithic"]


def test_a_crlf_worktree_with_a_space_and_a_hash_reached_through_a_link(checkout, fresh):
    other = fresh(name="my #1 tree")
    remove(other.root)
    checkout.git("-c", "core.autocrlf=true", "worktree", "add", "--detach", other.root)
    assert b"\r\n" in (other.root / "pyproject.toml").read_bytes()
    (other.folder / "link").symlink_to(other.root)
    other.root = other.folder / "link"
    other.env["TFBUILD_STATE_DIR"] = str(other.state / "a b#c")
    assert other.compiled_with(other.build())["features"] == ["cpu"]
    assert executed(other.bazel("build", WHEEL_TARGET)) == 0
    other.run(sys.executable, "-m", "build", "--sdist", "-o", other.out)


def test_a_tree_without_git(checkout):
    remove(checkout.root / ".git")
    checkout.build()
    assert '"commit": null' in checkout.tfbackend("status", "--json")
