"""A compiled package with a bundled library."""
