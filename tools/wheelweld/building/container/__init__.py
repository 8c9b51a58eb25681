"""Building through cibuildwheel, in the image that a release is made in."""
