"""A build survives what git does to its branches, though the tree's rule does not notice."""

from rig.checkout import add_step, member

# Like TensorFlow's, the rule runs the script once, which notes the branch and links to its file.
RULE = """
def _impl(ctx):
    script = ctx.path(Label("//:BUILD")).dirname.get_child("tensorflow/tools/git/gen_git_source.py")
    ctx.execute(["python3", script, "--configure", ctx.workspace_root, "--gen_root_path", ctx.path("gen")])
    ctx.file("BUILD", 'exports_files(glob(["gen/*"]))')

git_configure = repository_rule(_impl)
"""
SCRIPT = """
import json, pathlib, shutil, sys
git, out = pathlib.Path(sys.argv[2], ".git"), pathlib.Path(sys.argv[4])
shutil.rmtree(out, ignore_errors=True)
out.mkdir()
branch = (git / "HEAD").read_text().split()[1]
is_loose = (git / branch).exists()
(out / "branch_ref").symlink_to(git / branch) if is_loose else (out / "branch_ref").touch()
(out / "spec.json").write_text(json.dumps({"branch": branch, "git": is_loose}))
"""


def test_a_switch_of_branch_and_packed_refs(checkout):
    checkout.write({"git.bzl": RULE, "tensorflow/tools/git/gen_git_source.py": SCRIPT})
    checkout.append("WORKSPACE", 'load("//:git.bzl", "git_configure")\ngit_configure(name = "local_config_git")\n')
    add_step(
        checkout, "cat $(SRCS) > $@", after=[f"@local_config_git//:gen/{name}" for name in ("spec.json", "branch_ref")]
    )
    checkout.build()

    checkout.git("switch", "--create", "topic")
    assert '"refs/heads/topic", "git": true' in member(checkout.build(), "minitf/step.txt")
    checkout.git("pack-refs", "--all")
    assert '"git": false' in member(checkout.build(), "minitf/step.txt")
    checkout.commit()
    assert checkout.git("rev-parse", "HEAD") in member(checkout.build(), "minitf/step.txt")
