import os
import tarfile

import pytest
from packaging.metadata import Metadata

import tfbackend
from rig import tools, write

TOP = "tensorflow-2.21.0.dev0+selfbuilt"
FILES = {
    "pyproject.toml": "",
    ".gitignore": "*.ignored\n",
    "tracked.ignored": "x",
    "run.sh": "#!/bin/sh",
    "é/" + "long" * 50: "x",
    "gone": "",
}


@pytest.fixture
def root(tree):
    root = tree(extra=FILES)
    (root / "inward").symlink_to(root / "run.sh")
    tools.run("git", "init", "--quiet")
    tools.run("git", "add", "--force", ".")
    (root / "bazel-bin").symlink_to("/")
    (root / "gone").unlink()
    return write(root, {".tf_configure.bazelrc": "", "tracked.ignored": "edited"})


def unpack(path, folder):
    folder.mkdir()
    tools.run("tar", "-xzf", path, "-C", folder)
    return next(folder.iterdir())


def test_it_holds_the_tracked_files_as_they_are_now(root, tmp_path, capsys):
    write(root, {"forgotten.cc": ""})
    (root / "run.sh").chmod(0o644)
    assert tfbackend.build_sdist(str(tmp_path)) == f"{TOP}.tar.gz"
    with tarfile.open(tmp_path / f"{TOP}.tar.gz") as archive:
        members = {member.name.removeprefix(f"{TOP}/"): member for member in archive}
        assert archive.extractfile(members["tracked.ignored"]).read() == b"edited"
        info = Metadata.from_email(archive.extractfile(members["PKG-INFO"]).read())
    assert {".bazelrc", "é/" + "long" * 50} <= members.keys()
    assert not members.keys() & {"bazel-bin", "gone", ".tf_configure.bazelrc", "forgotten.cc"}
    assert (members["run.sh"].mode, members[".bazelrc"].mode, members["inward"].linkname) == (0o755, 0o644, "run.sh")
    assert (info.name, "requires-dist" in info.dynamic) == ("tensorflow", True)
    said = capsys.readouterr().err
    assert "untracked files: forgotten.cc." in said
    assert "not checked out: gone." in said


def test_an_unpacked_sdist_gives_the_same_bytes_without_git(root, tmp_path, monkeypatch):
    first = tmp_path / "first" / tfbackend.build_sdist(str(tmp_path / "first"))
    monkeypatch.chdir(unpack(first, tmp_path / "unpacked"))
    os.utime("run.sh", (1, 1))
    second = tfbackend.build_sdist("dist")
    assert (tmp_path / "unpacked" / TOP / "dist" / second).read_bytes() == first.read_bytes()


def test_a_vendored_copy_is_packed_whole_before_it_is_committed(root, tmp_path, cli):
    def vendored_files(top):
        return {path.relative_to(top) for path in (top / "third_party/tfbackend").rglob("*")}

    cli("init", "--vendor")
    unpacked = unpack(tmp_path / tfbackend.build_sdist(str(tmp_path)), tmp_path / "unpacked")
    assert (unpacked / "third_party/tfbackend/pyproject.toml").is_file()
    assert vendored_files(unpacked) == vendored_files(root)


@pytest.mark.compiler
def test_name_and_version_are_frozen(root, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    name = tfbackend.build_sdist(str(tmp_path), {"wheel_type": "nightly", "wheel_name": "tf-nightly"})
    monkeypatch.delenv("SOURCE_DATE_EPOCH")
    monkeypatch.chdir(unpack(tmp_path / name, tmp_path / "unpacked"))
    assert "Wheel:    tf_nightly-2.21.0.dev20231114-" in cli("plan")
    assert "Wheel:    tf_nightly-2.21.0.dev20231114-" in cli("plan", "-Cwheel_type=nightly")
    assert "cannot change" in cli("plan", "-Cwheel_name=other", code=1)


@pytest.mark.compiler
def test_format_1_stays_readable(tree, cli):
    stored = """{"format": 1, "name": "mine", "version": "2.21.0",
                 "variables": {"WHEEL_NAME": "mine", "ML_WHEEL_TYPE": "release"}}"""
    root = tree(extra={".tfbackend-sdist.json": stored})
    assert "Wheel:    mine-2.21.0-" in cli("plan")
    write(root, {".tfbackend-sdist.json": '{"format": 99}'})
    assert "newer tfbackend" in cli("plan", code=1)


def test_the_gzip_header_has_no_time_and_no_file_name(root, tmp_path):
    header = (tmp_path / tfbackend.build_sdist(str(tmp_path))).read_bytes()[:8]
    assert header == b"\x1f\x8b\x08" + bytes(5)


def test_a_link_out_of_the_checkout_is_packed_as_its_file_or_named(root, tmp_path, capsys):
    (root / "to_file").symlink_to(write(tmp_path, {"outside": "text"}) / "outside")
    (root / "to_folder").symlink_to(tmp_path)
    tools.run("git", "add", "to_file", "to_folder")
    unpacked = unpack(tmp_path / tfbackend.build_sdist(str(tmp_path)), tmp_path / "unpacked")
    assert ((unpacked / "to_file").is_symlink(), (unpacked / "to_file").read_text()) == (False, "text")
    assert not os.path.lexists(unpacked / "to_folder")
    assert "leaves out to_folder" in capsys.readouterr().err


def test_a_file_that_shrinks_while_it_is_read_leaves_no_sdist(root, tmp_path, monkeypatch, capsys):
    add = tarfile.TarFile.addfile

    def truncate_and_add(archive, info, content=None):
        if info.name.endswith("run.sh"):
            (root / "run.sh").write_text("")
        add(archive, info, content)

    monkeypatch.setattr(tarfile.TarFile, "addfile", truncate_and_add)
    with pytest.raises(SystemExit):
        tfbackend.build_sdist(str(tmp_path / "out"))
    assert "run.sh changed while it was being read" in capsys.readouterr().err
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.compiler
def test_a_relative_state_folder_does_not_land_in_the_frontends_copy(root, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(unpack(tmp_path / tfbackend.build_sdist(str(tmp_path)), tmp_path / "unpacked"))
    monkeypatch.setenv("PWD", str(root))
    assert f"--disk_cache={root}/.state/v1/disk-cache" in cli("plan", "-Cstate_dir=.state")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({".git/HEAD": "damaged"}, "git cannot list"),
        ({"pyproject.toml": "[tool.tfbuild]\nremote_headers = ['Authorization: x']"}, "would publish it"),
        ({"tensorflow/tools/pip_package/setup.py.tpl": "def ("}, "is not valid Python"),
    ],
)
def test_a_leaky_or_useless_sdist_is_refused(root, tmp_path, capsys, files, message):
    write(root, files)
    with pytest.raises(SystemExit):
        tfbackend.build_sdist(str(tmp_path / "out"))
    assert message in capsys.readouterr().err
