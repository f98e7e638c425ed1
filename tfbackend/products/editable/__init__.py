"""Editable installs (PEP 660), with their compiled parts from a build or from a prebuilt wheel."""
