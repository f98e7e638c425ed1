"""A wheel's metadata, which installers ask for before the wheel."""
