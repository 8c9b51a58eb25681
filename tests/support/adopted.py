"""`wheelweld init`, with a source that is the same on every machine."""

from wheelweld.cli import main

SOURCE = "git+https://example.org/wheelweld@v1"


def init(root, *flags):
    """The exit status of `wheelweld init`."""
    source = (
        [] if {"--check", "--refresh", "--requirement"} & {*flags} else ["--requirement", SOURCE]
    )
    return main(["init", str(root), *source, *flags])
