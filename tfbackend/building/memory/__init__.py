"""Keeps a build within its memory, so that it can run a job on each core."""
