"""`wheelweld clean`."""

import argparse

from wheelweld.console import format_size
from wheelweld.environments.cache import cache_home
from wheelweld.environments.cleaning import clean


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep-downloads", action="store_true", help="keep the toolkits and fetched wheels"
    )


def run(args: argparse.Namespace) -> int:
    cleaned = clean(keep_downloads=args.keep_downloads)
    freed = cleaned.freed
    parts = ", ".join(f"{kind} {format_size(size)}" for kind, size in freed.items() if size)
    total = format_size(sum(freed.values()))
    print(f"freed {total} in {cache_home()}" + (f": {parts}" if parts else ""))
    if cleaned.in_use:
        print(f"left {format_size(cleaned.in_use)} that running commands or open shells use")
    return 0
