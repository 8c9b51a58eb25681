"""Building through cibuildwheel: on Linux, in the image that a release is made in."""
