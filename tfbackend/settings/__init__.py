"""The user's settings. Each is declared once, in `model`, and read from every source by `sources`."""
