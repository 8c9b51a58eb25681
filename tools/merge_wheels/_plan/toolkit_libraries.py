"""Which modules need which of the CUDA toolkit's libraries, of those that the stamp names."""

from collections import defaultdict

from merge_wheels._plan.site_tree import Tree
from merge_wheels._read.inputs import Input


def toolkit_libraries_by_module(tree: Tree, build: Input) -> dict[str, list[str]]:
    """By stem. What a library needs that no module links is loaded with its package."""
    if not build.toolkit_libraries:
        return {}
    # By file name alone and in lower case, which serves for Windows too.
    toolkit = {name.lower(): name for name in build.toolkit_libraries}
    links = {
        path: {_file_name(name) for name in member.binary.needed}
        for path, member in tree.files[build.major].items()
        if member.binary
    }
    bundled: dict[str, set[str]] = defaultdict(set)
    for path, names in links.items():
        bundled[_file_name(path)] |= names

    def reached_from(path: str) -> set[str]:
        reached, new = set[str](), links[path]
        while new:
            reached |= new
            new = set[str]().union(*(bundled.get(name, ()) for name in new)) - reached
        return reached

    stems = {path: stem for stem, paths in tree.modules.items() for path in paths}
    needs: dict[str, set[str]] = defaultdict(set)
    for path in links.keys() & stems:
        needs[stems[path]] |= reached_from(path)
    linked_by_modules = set[str]().union(*needs.values())
    for path in links.keys() - stems:
        if _file_name(path) not in linked_by_modules and (root := tree.root_of(path)):
            needs[f"{root}/__init__"] |= reached_from(path)
    return {
        stem: sorted(toolkit[name] for name in wanted)
        for stem, names in needs.items()
        if (wanted := names.intersection(toolkit).difference(bundled))
    }


def _file_name(path: str) -> str:
    return path.rpartition("/")[2].lower()
