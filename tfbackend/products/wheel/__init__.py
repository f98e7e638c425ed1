"""The wheel: building it, completing it, checking it and trying it."""
