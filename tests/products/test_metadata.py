import pytest

import tfbackend
from rig import write
from rig.trees import PACKAGE
from tfbackend.building.job import Job
from tfbackend.products.wheelfile import core_metadata, metadata_differences


@pytest.mark.parametrize(("era", "version"), [("2.10", "2.10.0"), ("2.21", "2.21.0.dev0+selfbuilt")])
def test_metadata_needs_no_bazel(tree, tmp_path, era, version):
    tree(era)
    name = tfbackend.prepare_metadata_for_build_wheel(
        str(tmp_path), {"wheel_name": "tensorflow-cpu", "bazel": "/absent"}
    )
    said = core_metadata((tmp_path / name / "METADATA").read_text())
    assert name == f"tensorflow_cpu-{version}.dist-info"
    assert sorted(each.name for each in said["Requires-Dist"]) == ["numpy", "six", "wrapt"]
    assert (tmp_path / name / "WHEEL").exists()


def test_a_template_is_filled_by_the_trees_own_program(tree, tmp_path):
    filler = """import sys
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
text = open(given["--template_file"]).read().replace("0.0.0", given["--tf_version"])
open(given["--output_file"], "w").write(text.replace("wrapt", "nvidia-cu" + given["--cuda_version"]))
"""
    tree(extra={f"{PACKAGE}/modify_setup_py.py": filler})
    name = tfbackend.prepare_metadata_for_build_wheel(str(tmp_path), {"cuda": "true", "cuda_version": "13.0.0"})
    assert "Requires-Dist: nvidia-cu13" in (tmp_path / name / "METADATA").read_text()


def test_a_nightly_keeps_the_date_of_its_metadata(tree, tmp_path):
    prepared = write(tmp_path / "info", {"METADATA": "Name: tensorflow\nVersion: 2.21.0.dev20200101\n"})
    assert Job(tree(), {"wheel_type": "nightly"}, prepared=prepared).identity.version == "2.21.0.dev20200101"


def test_metadata_is_compared_by_meaning():
    old = "Name: a-b\nVersion: 1\nRequires-Dist: ml_dtypes (>=1,<2) ; extra == 'x'\n"
    assert metadata_differences(old, 'Name: a_b\nVersion: 1\nRequires-Dist: ml-dtypes<2,>=1; extra == "x"\n') == []
    assert metadata_differences(old, old + "Requires-Dist: six\n") == ["Requires-Dist: six"]
