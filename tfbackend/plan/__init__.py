"""Turns settings, tree and host into a plan. Nothing here looks at the checkout or the machine itself."""
