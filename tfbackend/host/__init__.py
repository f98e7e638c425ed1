"""Detects what the machine has. `model` holds the facts as plain values, so that a test can describe any machine."""
