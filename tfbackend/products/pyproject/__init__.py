"""The pyproject.toml that `tfbackend init` writes, and the copy of tfbackend that it may refer to."""
