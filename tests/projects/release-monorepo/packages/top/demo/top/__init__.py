"""A compiled package that builds against its sibling."""
