from tagged_base import NEW  # noqa: F401
