"""A pure-Python package, which builds once."""
