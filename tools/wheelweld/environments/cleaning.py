"""Freeing the cache: all of it, or the least recently used entries until it is within its limit."""

import os
import re
import time
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from wheelweld import memos
from wheelweld.console import Progress, format_size
from wheelweld.environments import cache
from wheelweld.errors import UsageError

_LIMIT_VARIABLE = "WHEELWELD_CACHE_SIZE"
_DEFAULT_LIMIT = 10 * 10**9
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE | re.ASCII)
_DOWNLOADS = ("toolkits", "wheels")
# Environments share files through uv's hard links. One of this size or more is counted only once.
_LARGE_FILE = 256 * 1024
# Such as torch's libraries. While uv's cache holds them, removing an environment frees nothing.
_HUGE_FILE = 16 * 2**20
# A file that was written this recently may still be growing, which does not date its folder.
_STILL_GROWING_NS = 2 * 10**9
# How often an entry is measured while this process goes on using it, as under --watch.
_MEASURE_EVERY_NS = 60 * 10**9


def size_limit() -> int:
    """In bytes."""
    text = os.environ.get(_LIMIT_VARIABLE, "").strip()
    if not text:
        return _DEFAULT_LIMIT
    if not (match := _SIZE.fullmatch(text)):
        raise UsageError(
            f"{_LIMIT_VARIABLE} is '{text}', which is not a size",
            fix="write it as in 500MB, 5G or 2 GiB",
        )
    number, prefix, binary = match.groups()
    exponent = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    base = 1024 if binary else 1000
    return int(float(number) * base**exponent)


def finish_with_cache(
    progress: Progress, *, but: Collection[cache.Kind] = (), trusting: Collection[Path] = ()
) -> None:
    """Release this process's entries, except those of the kinds `but`, and apply the size limit."""
    used = cache.used_by_this_process()
    cache.release(but=but, trusting=trusting)
    if not used:
        return
    limit = size_limit()
    with suppress(OSError):  # the command's own outcome stands, and the next one tries again
        if used.intersection(_trim(limit)):
            progress.note(
                f"this command needs more than the cache's limit of {format_size(limit)}, so the "
                f"next one will repeat some of its work; raise {_LIMIT_VARIABLE} to avoid that"
            )


@dataclass(frozen=True)
class Cleaned:
    freed: dict[str, int]  # the bytes of each kind
    in_use: int  # the bytes that were left to running commands


def clean(*, keep_downloads: bool) -> Cleaned:
    from wheelweld.environments.scratch import remove_abandoned

    cache.release()
    remove_abandoned()
    _remove_abandoned_containers()
    freed, in_use = {}, []
    for kind in cache.cache_kinds():
        if keep_downloads and kind in _DOWNLOADS:
            continue
        removed = []
        for entry in cache.cache_entries(kind):
            usage = _measure(entry)
            if cache.remove_entry(entry):
                removed.append(usage)
            else:
                in_use.append(usage)
        freed[kind] = _total(removed)
    _index_file().unlink(missing_ok=True)
    return Cleaned(freed, _total(in_use))


@dataclass
class _Usage:
    """The disk space that some files take."""

    own: int = 0
    linked: dict[str, int] = field(default_factory=dict)  # the large hard-linked files, by inode

    def add_file(self, status: os.stat_result) -> None:
        size = max(status.st_size, getattr(status, "st_blocks", 0) * 512)
        if status.st_nlink > 1 and size >= _LARGE_FILE:
            self.linked[str(status.st_ino)] = size
        else:
            self.own += size


def _total(usages: Iterable[_Usage]) -> int:
    own, linked = 0, {}
    for usage in usages:
        own += usage.own
        linked.update(usage.linked)
    return own + sum(linked.values())


class _Measured(NamedTuple):
    last_used: int
    usage: _Usage


def _trim(limit: int) -> list[Path]:
    """Returns the entries that it removed."""
    entries = _measure_all()
    total = _total(entry.usage for entry in entries.values())
    if total <= limit:
        return []
    _remove_abandoned_containers()  # before the logs that name them go
    links = Counter(inode for entry in entries.values() for inode in entry.usage.linked)
    removed = []
    for path, (_, usage) in sorted(entries.items(), key=lambda item: item[1].last_used):
        if total <= limit:
            break
        with suppress(OSError):
            if cache.remove_entry(path):
                removed.append(path)
                links.subtract(usage.linked.keys())
                total -= usage.own + sum(n for inode, n in usage.linked.items() if not links[inode])
    return removed


def _measure_all() -> dict[Path, _Measured]:
    """Only the entries that were used since the last time are looked into."""
    paths = [entry for kind in cache.KINDS for entry in cache.cache_entries(kind)]
    in_use = set[Path]().union(*map(cache.entries_in_use, {path.parent for path in paths}))
    index = memos.load(_index_file(), _decode_index) or {}
    entries, still_ours = {}, cache.used_by_this_process()
    for path in paths:
        with suppress(FileNotFoundError):
            last_used, known = path.stat().st_mtime_ns, index.get(str(path))
            leeway = _MEASURE_EVERY_NS if path in still_ours else 0
            if known is None or abs(last_used - known.last_used) > leeway:
                known = _Measured(last_used, _measure(path))
            entries[path] = known
            if path in in_use:  # so it is recent, and is measured again the next time
                cache.touch(path)
    saved = {str(path): [last_used, vars(usage)] for path, (last_used, usage) in entries.items()}
    with suppress(OSError):  # as on a full disk, where there is all the more reason to go on
        memos.save(_index_file(), saved)
    return entries


def _index_file() -> Path:
    return cache.format_folder() / "wheelweld-sizes"


def _decode_index(saved: Any) -> dict[str, _Measured]:
    return {path: _Measured(date, _Usage(**usage)) for path, (date, usage) in saved.items()}


class _Folder(NamedTuple):
    date: int  # 0 if its files may have grown since
    own: int
    linked: dict[str, int]
    subfolders: list[str]


def _measure(entry: Path) -> _Usage:
    """A folder is listed again only if its date has moved, as when a file comes or goes."""
    memo = cache.sidecar(entry, "size")
    known = memos.load(memo, lambda saved: {k: _Folder(*v) for k, v in saved.items()}) or {}
    folders, pending, usage = {}, [""], _Usage()
    while pending:
        name = pending.pop()
        with suppress(OSError):
            status, folder = os.stat(path := f"{entry}{name}"), known.get(name)
            if folder is None or folder.date != status.st_mtime_ns or not name:
                folder = _list(path, status)
            if name:  # the entry's own date moves with each use
                folders[name] = folder
            usage.own += folder.own
            usage.linked.update(folder.linked)
            pending += (f"{name}/{subfolder}" for subfolder in folder.subfolders)
    if folders != known:
        with suppress(OSError):
            memos.save(memo, folders)
    for file in (memo, cache.sidecar(entry, "checksums")):
        with suppress(OSError):
            usage.add_file(file.stat())
    return usage


def _list(path: str, status: os.stat_result) -> _Folder:
    usage, subfolders, newest = _Usage(status.st_size), [], status.st_mtime_ns
    with os.scandir(path) as listing:
        for item in listing:
            if item.is_dir(follow_symlinks=False):
                subfolders.append(item.name)
                continue
            with suppress(FileNotFoundError):
                file = os.lstat(item)  # on Windows the listing has no link counts
                if file.st_nlink == 1 or file.st_size < _HUGE_FILE or "site-packages" not in path:
                    usage.add_file(file)
                newest = max(newest, file.st_mtime_ns)
    is_settled = newest < time.time_ns() - _STILL_GROWING_NS
    return _Folder(status.st_mtime_ns if is_settled else 0, usage.own, usage.linked, subfolders)


def _remove_abandoned_containers() -> None:
    from wheelweld.environments.containers import remove_abandoned_containers

    remove_abandoned_containers()
