#!/usr/bin/env bash
# Not run by conda-build. The settings in tfbuild.toml have been analysed on TensorFlow's graph, with this crosstool.
# The build requirements are the C and C++ compilers, bazel, bazel-toolchain, patchelf and tfbackend.
set -ex

source gen-bazel-toolchain
cp "$RECIPE_DIR/tfbuild.toml" pyproject.toml
echo "build --cpu=$TARGET_CPU" >> .bazelrc.user
export LIBDIR="$PREFIX/lib" INCLUDEDIR="$PREFIX/include"
export TFBUILD_PYTHON="$PYTHON" TFBUILD_JOBS="$CPU_COUNT" TFBUILD_STATE_DIR="$SRC_DIR/../state"

tfbackend build --json > build.json
"$PYTHON" -m pip install --no-deps dist/*.whl

# The tree's own library targets exist only without pywrap.
tfbackend build libtensorflow --prefix "$PREFIX" -C pywrap=false
