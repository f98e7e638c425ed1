"""Reads facts from a checkout. Features come from its files, never from its version number."""
