import shutil

from rig import replace, tools, write


def test_a_vendored_xla(fresh):
    checkout = fresh()
    xla = checkout.root / "third_party/xla"
    shutil.copytree(checkout.root / "third_party/stubs", xla / "third_party/stubs")
    for name in (".bazelrc", ".bazelversion", ".bazelignore"):
        shutil.copy(checkout.root / name, xla)
    replace(xla / ".bazelrc", ".tf_configure", "xla_configure")
    rules = (
        'cc_binary(name = "tool", srcs = ["tool.cc"])\ncc_binary(name = "gpu", srcs = ["absent.cc"], tags = ["gpu"])'
    )
    workspace = (checkout.root / "WORKSPACE").read_text().partition("load(")[0]
    write(xla, {"WORKSPACE": workspace, "xla/BUILD": rules, "xla/tool.cc": "int main() {}"})
    assert "Cost: 1 of 1 compiles" in checkout.tfbackend("plan", "--cost", "xla")
    assert "Built //xla/..." in checkout.tfbackend("build", "xla")
    assert "sandbox" in checkout.log.partition("processes:")[2]
    assert tools.run(xla / "bazel-bin/xla/tool") == ""
    assert "0 actions run" in checkout.tfbackend("build", "xla", "//xla:tool", cwd=xla)
