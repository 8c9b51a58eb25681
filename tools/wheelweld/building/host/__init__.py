"""Building on this machine, in a kept environment."""
