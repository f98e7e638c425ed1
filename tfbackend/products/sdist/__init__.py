"""The source distribution."""
