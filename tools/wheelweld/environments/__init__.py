"""What the machine and the index supply: uv, Pythons, environments and the cache folder."""
