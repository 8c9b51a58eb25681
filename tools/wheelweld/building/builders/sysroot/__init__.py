"""manylinux wheels with no container: the local builder, given a pinned toolchain.

Start at `toolchains`, which puts the toolchain together, and `builder`, which judges its wheels.
"""
