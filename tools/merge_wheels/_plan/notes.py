"""What the user should know about a merged wheel's layout."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from merge_wheels._formats.names import list_variants
from merge_wheels._formats.variant import Variant
from merge_wheels._plan.contents import Contents, needs_include_folders
from merge_wheels._plan.layout import Layout
from merge_wheels._plan.preloads import Preloads, own_libraries
from merge_wheels._plan.site_tree import is_cache
from merge_wheels._read.inputs import Input
from merge_wheels._read.modules import dotted_name


def layout_notes(
    builds: Sequence[Input],
    layout: Layout,
    preloads: Mapping[Variant, Mapping[str, Preloads]],
    contents: Contents,
) -> Iterator[str]:
    tree = layout.tree
    in_place = [s for s in sorted(layout.stubbed) if not layout.in_whole(s)]
    if versioned := [dotted_name(stem) for stem in in_place if not layout.is_shared(stem)]:
        each = "variant" if any(variant.torch for variant in tree.variants) else "major"
        yield f"modules with a build for each {each}: {some(versioned)}"
    for root, cause in sorted(layout.whole.items()):
        is_per_major = not any(layout.copy_of(v, root).torch for v in tree.variants)
        each = "major" if is_per_major else "variant"
        yield f"{root}/ is stored whole for each {each}, because of {cause}"
    if first := [path for plan in preloads.values() for path in own_libraries(plan)]:
        yield f"libraries that are loaded ahead of their users: {some(first)}"

    for stem in sorted(layout.stubbed):
        name = stem.removesuffix("/__init__")
        variants = tree.variants_with(stem)
        if variants != tree.variants and not _is_hidden(layout, name):
            yield (
                f"only {list_variants(variants)} can import {dotted_name(stem)}, but find_spec "
                "sees it under every major, as it is in no package that all have"
            )
    partial = [
        path
        for variant, files in contents.files.items()
        for path, member in files.items()
        if path == member and ".libs/" not in path and 0 < len(tree.files_at(path)) < len(builds)
    ]
    if partial:
        yield f"files that only some majors had, and all now see: {some(sorted(set(partial)))}"
    if layout.typing_files:
        yield f"type checkers see the newest of these, which differ: {some(layout.typing_files)}"
    if needs_include_folders(layout):
        folders = ", ".join(map(layout.include_folder, tree.variants))
        differing = some(layout.cython_files) or "headers"
        yield f"{differing} differ, so Cython needs one of these on its include path: {folders}"
    if contents.made_executable:
        yield f"executable in only some inputs, and now in all: {some(contents.made_executable)}"
    if caches := {path for build in builds for path in build.wheel.root if is_cache(path)}:
        yield f"cached bytecode is left out: {some(caches)}"


def some(names: Iterable[str], limit: int = 5) -> str:
    names = sorted(set(names))
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def _is_hidden(layout: Layout, name: str) -> bool:
    """Whether a package around the module runs the selector before anything looks for it."""
    return layout.tree.root_of(name) is not None
