"""The builders. Each runs build backends in one kind of place."""
