"""The git history that a build can read in its copy of the source."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wheelweld.git import git
from wheelweld.memos import cache_key


@dataclass(frozen=True)
class GitState:
    root: Path
    branch: str  # empty on a detached HEAD
    commit: str  # empty before the first commit
    short_commit: str  # as long as the checkout's settings and size make it
    refs: str
    shallow: str  # the commits at which a shallow clone's history ends
    settings: list[str]  # the user's and the system's, which hold in the copy too
    index: str
    modified: frozenset[str]
    dirty: bool
    submodules: dict[str, "GitState"]

    @cached_property
    def digest(self) -> str:
        """Of all that git can tell a build in the copy."""
        heads = [self.branch, self.commit, self.short_commit, self.refs, self.shallow]
        inner = {name: one.digest for name, one in self.submodules.items()}
        return cache_key(heads, self.index, self.modified, self.settings, inner)

    def roots(self) -> list[Path]:
        """Of this repository and its submodules."""
        return [self.root, *(root for one in self.submodules.values() for root in one.roots())]

    def recreate_in(self, copy: Path) -> None:
        """Make `copy` a repository with ours as its alternate, so that git never writes to ours."""
        asked = ["--path-format=absolute", "--git-common-dir", "--show-object-format"]
        real, object_format = git(self.root, "rev-parse", *asked).splitlines()
        create = ["init", "--quiet", "--template=", f"--object-format={object_format}"]
        git(copy, "-c", "init.defaultRefFormat=files", *create)
        head = f"ref: refs/heads/{self.branch}" if self.branch else self.commit
        contents = {
            "objects/info/alternates": f"{real}/objects\n",
            "packed-refs": self.refs,
            "HEAD": f"{head}\n",
            "shallow": self.shallow,
        }
        for name, text in contents.items():
            if text:
                (copy / ".git" / name).write_bytes(text.encode("utf-8", "surrogateescape"))
        git(copy, "update-index", "-z", "--index-info", stdin=self.index)
        # The copy holds only part of the tree. The rest must not look deleted, and so dirty.
        unmodified = "".join(f"{name}\0" for name in self._tracked() - self.modified)
        git(copy, "update-index", "-z", "--assume-unchanged", "--stdin", stdin=unmodified)
        git(copy, "config", "submodule.active", ".")
        if self.short_commit:
            git(copy, "config", "core.abbrev", str(len(self.short_commit)))
        for name, submodule in self.submodules.items():
            (copy / name).mkdir(parents=True, exist_ok=True)
            submodule.recreate_in(copy / name)

    def make_self_contained(self, copy: Path) -> None:
        """Give such a copy its own objects, for where ours cannot be reached."""
        # A partial clone lacks old files or folders. Only `rev-list` passes over both.
        wanted = ["--all", "--indexed-objects", "--missing=allow-any"]
        objects = git(copy, "rev-list", "--objects", "--no-object-names", *wanted)
        git(copy, "pack-objects", "--quiet", ".git/objects/pack/pack", stdin=objects)
        (copy / ".git/objects/info/alternates").unlink()
        for name, submodule in self.submodules.items():
            submodule.make_self_contained(copy / name)

    def _tracked(self) -> set[str]:
        return {entry.partition("\t")[2] for entry in self.index.split("\0")[:-1]}


def read_git_state(root: Path) -> GitState:
    index = git(root, "ls-files", "-z", "--stage")
    submodules = re.findall(r"(?:^|\0)160000 [^\t]+\t([^\0]+)", index)
    commit = git(root, "rev-list", "--ignore-missing", "-1", "HEAD", "--").strip()
    shallow = root / git(root, "rev-parse", "--git-path", "shallow").strip()
    settings = git(root, "config", "--list", "--show-scope").splitlines()
    return GitState(
        root,
        branch=git(root, "branch", "--show-current").strip(),
        commit=commit,
        short_commit=commit and git(root, "rev-parse", "--short", commit).strip(),
        shallow=shallow.read_text(encoding="ascii") if shallow.exists() else "",
        settings=[line for line in settings if not line.startswith(("local", "worktree"))],
        refs=git(root, "for-each-ref", "--format=%(objectname) %(refname)"),
        index=index,
        modified=frozenset(git(root, "ls-files", "-z", "--modified").split("\0")),
        dirty=bool(git(root, "status", "--porcelain", "--untracked-files=no")),
        submodules={
            n: read_git_state(root / n) for n in submodules if (root / n / ".git").exists()
        },
    )
