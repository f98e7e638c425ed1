"""Shows progress, estimates time, and says what a build will redo and why. None of it can fail a build."""
