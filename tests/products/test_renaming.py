import tarfile

import pytest

import tfbackend
from rig.hosts import plan_for
from rig.wheels import make_wheel
from tfbackend.products.wheel.build import renamed
from tfbackend.products.wheelfile import check_record, open_wheel
from tfbackend.state.cache import Cache


@pytest.mark.parametrize(
    ("era", "label", "version"),
    [("1.15", "avx2", "1.15.0+avx2"), ("2.15", "+AVX2-fma", "2.15.0rc1+avx2.fma"), ("2.21", "a.01", "2.21.0.dev0+a.1")],
)
def test_every_release_takes_a_label_and_the_tree_hears_nothing(tree, tmp_path, era, label, version):
    root = tree(era)
    plan = plan_for(root, label=label)
    assert plan.wheel.startswith(f"tensorflow-{version}-")
    assert plan.rc_text == plan_for(root).rc_text
    name = tfbackend.prepare_metadata_for_build_wheel(str(tmp_path), {"label": label})
    assert name == f"tensorflow-{version}.dist-info"
    assert f"\nVersion: {version}\n" in (tmp_path / name / "METADATA").read_text()


def test_an_sdist_keeps_its_label(tree, tmp_path):
    tree(extra={"pyproject.toml": ""})
    with tarfile.open(tmp_path / tfbackend.build_sdist(str(tmp_path), {"label": "avx2"})) as sdist:
        sdist.extractall(tmp_path, filter="data")
    assert "+avx2-" in plan_for(tmp_path / "tensorflow-2.21.0.dev0+avx2").wheel


def test_all_that_repeats_the_name_is_renamed_once(tree, tmp_path):
    files = {"demo/a.py": "", "demo-1.0+old.data/headers/a.h": "header"}
    built = make_wheel(tmp_path, files, version="1.0+old", tag="cp311-cp311-linux_x86_64", metadata="\nVersion: text\n")
    plan, cache = plan_for(tree(), label="new", bazel_flags="--cpu=aarch64"), Cache()
    path = renamed(built, plan, cache, tmp_path)
    assert path.name == "demo-1.0+new-cp311-cp311-linux_aarch64.whl"
    with open_wheel(path) as wheel:
        assert check_record(wheel) == 5
        assert wheel.dist_info == "demo-1.0+new.dist-info"
        assert wheel.text("METADATA").endswith("Version: 1.0+new\n\nVersion: text\n")
        assert "Tag: cp311-cp311-linux_aarch64\n" in wheel.text("WHEEL")
        assert wheel.archive.read("demo-1.0+new.data/headers/a.h") == b"header"
    written = path.stat().st_ctime_ns
    assert renamed(built, plan, cache, tmp_path).stat().st_ctime_ns == written


def test_members_before_the_first_that_changes_are_not_compressed_again(tree, tmp_path):
    built = make_wheel(tmp_path, {"demo/a.py": "a" * 1000, "demo/b.py": "b" * 1000})  # It compresses nothing.
    path = renamed(built, plan_for(tree(), label="new"), Cache(), tmp_path)
    with open_wheel(path) as wheel:
        assert check_record(wheel) == 5
        assert [each.compress_size for each in wheel.members()[:2]] == [1000, 1000]
    assert b"demo-1.0.dist-info" not in path.read_bytes()  # uv refuses a member that the index does not list.


def test_a_folder_in_the_record_costs_no_file(tree, tmp_path):
    built = make_wheel(tmp_path, {"demo/": "", "demo/a.py": "", "demo-1.0.data/purelib/b.py": "b"})
    with open_wheel(renamed(built, plan_for(tree(), label="new"), Cache(), tmp_path)) as wheel:
        assert wheel.archive.read("demo-1.0+new.data/purelib/b.py") == b"b"
        assert check_record(wheel) == 5


def test_a_member_that_the_record_lacks_is_added_to_it(tree, tmp_path):
    built = make_wheel(tmp_path, {"demo/a.py": ""}, tampered={"demo/late.py": ""})
    with open_wheel(renamed(built, plan_for(tree(), label="new"), Cache(), tmp_path)) as wheel:
        assert check_record(wheel) == 5
