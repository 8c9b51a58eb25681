"""The ABI between Cython modules, read from their binaries and their .pxd files."""
