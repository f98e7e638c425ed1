"""Why a build failed, read from its log. Start at `explain.py`."""
