"""Building on this machine."""
