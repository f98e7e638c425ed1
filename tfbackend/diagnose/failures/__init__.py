"""Works out from a build's log why it failed. Start at `explain.py`."""
