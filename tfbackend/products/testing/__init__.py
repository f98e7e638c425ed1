"""Running TensorFlow's Python tests against an editable install, or else through Bazel."""
