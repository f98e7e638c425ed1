"""Not run by Spack. The settings in tfbuild.toml have been analysed on TensorFlow's graph."""

from pathlib import Path

from spack.package import copy, depends_on, make_jobs, run_before, variant, version, which
from spack_repo.builtin.build_systems.python import PythonPackage


class PyTensorflow(PythonPackage):
    homepage = "https://www.tensorflow.org"
    git = "https://github.com/tensorflow/tensorflow.git"

    version("2.21.0", tag="v2.21.0")
    variant("cuda", default=False, description="Build for NVIDIA GPUs")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("bazel@7.4", type="build")
    depends_on("py-tfbackend", type="build")

    @run_before("install")
    def add_settings(self):
        copy(Path(self.package_dir, "tfbuild.toml"), "pyproject.toml")
        which("tfbackend", required=True)("init")

    def config_settings(self, spec, prefix):
        return {
            "cuda": spec.satisfies("+cuda"),
            "jobs": make_jobs,
            "state_dir": Path(self.stage.path, "state"),
        }

    def setup_build_environment(self, env):
        env.set("CC_OPT_FLAGS", f"-march={self.spec.target.name.replace('_v', '-v').replace('x86_64', 'x86-64')}")
