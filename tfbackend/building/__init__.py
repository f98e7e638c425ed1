"""Running one build, whatever it is for: its job, its session, Bazel's runs, and what they leave behind."""
