"""The merge, from start to end: open, verify, compare, lay out, write."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from merge_wheels._errors import Faults, MergeError
from merge_wheels._formats.documents import (
    MANIFEST_FILE,
    OWN_ENTRY_POINTS_FILE,
    Manifest,
    ManifestFile,
    MergedBuild,
)
from merge_wheels._formats.names import WheelName, canonical, is_project_name
from merge_wheels._formats.variant import Variant
from merge_wheels._plan import metadata
from merge_wheels._plan.contents import Contents
from merge_wheels._plan.layout import lay_out
from merge_wheels._plan.notes import layout_notes, some
from merge_wheels._plan.preloads import own_libraries, plan_preloads
from merge_wheels._plan.selector_package import selector_files
from merge_wheels._plan.site_tree import Tree
from merge_wheels._plan.split import split_of, split_wheels
from merge_wheels._read import agreement
from merge_wheels._read.archive import Archive
from merge_wheels._read.inputs import Input, identify, own_wheels, split_input
from merge_wheels._read.verification import Verified, verify
from merge_wheels._read.wheel import Wheel, open_wheel
from merge_wheels._write.wheel import Content, write_wheels


@dataclass(frozen=True)
class MergeResult:
    wheel: Path  # the merged wheel, or the front wheel of a split set
    variants: tuple[Variant, ...]
    notes: tuple[str, ...]  # the lines of the summary
    parts: tuple[Path, ...] = ()  # the other wheels of a split set

    @property
    def majors(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(variant.major for variant in self.variants))


def merge(
    inputs: Sequence[Path | str],
    output_dir: Path,
    *,
    name: str | None = None,
    compact: bool = False,
    split: bool = False,
) -> MergeResult:
    """Merge one wheel for each variant into one wheel in `output_dir`.

    A string may be `LABEL=PATH`. `name` is the project name of the result. `compact` stores
    what the builds share once, for a package that never looks for its modules by path. `split`
    gives a wheel for each major and a common one, behind a front wheel. Raises `MergeError`, with
    every fault that it can find, before anything is written.
    """
    return merge_again(inputs, output_dir, None, name=name, compact=compact, split=split)


def merge_again(
    inputs: Sequence[Path | str],
    output_dir: Path,
    verified: Verified | None,
    *,
    name: str | None,
    compact: bool,
    split: bool,
) -> MergeResult:
    """`merge`, for a caller who keeps `verified` from one merge of a package to the next."""
    if not inputs:
        raise MergeError("there is no wheel to merge")
    faults = Faults()
    notes: list[str] = []
    with ExitStack() as archives:
        builds = _read_builds(inputs, name, verified, archives, faults)
        merged = agreement.merged_name(builds, name)
        known_faults = len(faults)
        wheels: dict[WheelName, dict[str, Content]] = {}
        with faults.gathering():
            wheels = _assemble(builds, merged, notes, faults, compact=compact, split=split)
        if len(faults) > known_faults and not compact and _fits_compact_layout(builds, merged):
            faults.append(
                "if the package never looks for its modules by path, `compact = true` in "
                "[tool.wheelweld] or `merge --compact` gives a layout without that fault"
            )
        for target in (Path(output_dir, str(own)) for own in wheels or [merged]):
            if target.exists() and any(target.samefile(build.wheel.path) for build in builds):
                faults.append(
                    f"{target}: the result would replace this input; choose another folder"
                )
        faults.raise_any()
        wheel, *parts = write_wheels(Path(output_dir), wheels, [b.wheel.archive for b in builds])
    return MergeResult(wheel, tuple(build.variant for build in builds), tuple(notes), tuple(parts))


def _read_builds(
    inputs: Sequence[Path | str],
    name: str | None,
    verified: Verified | None,
    archives: ExitStack,
    faults: Faults,
) -> list[Input]:
    """The inputs in order of variant. Raises unless they are fit to be laid out."""
    opened: list[tuple[Wheel, Variant | None]] = []
    for path, variant in map(split_input, inputs):
        with faults.gathering():
            for wheel in own_wheels(open_wheel(archives.enter_context(Archive(path)), faults)):
                agreement.refuse_if_merged(wheel)
                opened.append((wheel, variant))
    verify((member for wheel, _ in opened for member in wheel.members()), faults, verified)
    intact = not faults

    builds = []
    for wheel, variant in opened:
        with faults.gathering():
            builds.append(identify(wheel, variant, faults))
    builds.sort(key=lambda build: build.variant)
    if name is not None and not is_project_name(name):
        faults.append(f"{name!r} is not a valid project name")
        intact = False
    agreement.check_agreement([wheel for wheel, _ in opened], name, faults)
    agreement.check_distinct(builds, faults)
    agreement.check_bindings_use(builds, faults)
    if not intact or len({build.variant for build in builds}) < len(opened):
        faults.raise_any()
    return builds


def _fits_compact_layout(builds: Sequence[Input], name: WheelName) -> bool:
    faults = Faults()
    with faults.gathering():
        _assemble(builds, name, [], faults, compact=True, split=False)
    return not faults


def _assemble(
    builds: Sequence[Input],
    name: WheelName,
    notes: list[str],
    faults: Faults,
    *,
    compact: bool,
    split: bool,
) -> dict[WheelName, dict[str, Content]]:
    """The members of the merged wheel, or of each wheel of the split set."""
    tree = Tree(builds, f"{name.stem}.data", faults)
    selector = f"_wheelweld_{canonical(name.project).replace('-', '_')}"
    ignore_case = name.platform.startswith(("win", "macosx"))
    known_faults = len(faults)
    plan = partial(
        lay_out, tree, selector, faults, ignore_case=ignore_case, compact=compact, split=split
    )
    layout = plan()
    in_place = set(layout.stubbed)
    preloads = plan_preloads(layout, builds, faults)
    # A module that needs libraries loaded first gets a stub too, and must keep its name.
    more = [tree.modules[stem][0] for stem in layout.stubbed - in_place if tree.root_of(stem)]
    if more and not compact and len(faults) == known_faults:
        layout = plan(also_whole=sorted(more))
        preloads = plan_preloads(layout, builds, faults)
    old_names = {canonical(build.wheel.name.project) for build in builds}
    layout.is_renamed = old_names != {canonical(name.project)}
    entry_points = metadata.shared_entry_points(builds)
    if len(faults) > known_faults:
        return {}

    dist_info = f"{name.stem}.dist-info"
    contents = Contents(tree.variants, faults)
    contents.add_installed_files(layout)
    notes += layout_notes(builds, layout, preloads, contents)
    if differing := contents.add_dist_info_files(builds, dist_info):
        notes.append(f"stored for each major in .dist-info: {some(differing)}")
    split_set = split_of(layout, name) if split else None
    can_be_merged_again = not split and len({variant.major for variant in tree.variants}) == 1
    if can_be_merged_again:
        own = metadata.encode_entry_points(entry_points)
        contents.add(f"{dist_info}/{OWN_ENTRY_POINTS_FILE}", own)
    if layout.stubbed or layout.cython_files:
        files = selector_files(layout, name.project, builds, preloads, entry_points, split_set)
        for path, source in files.items():
            contents.add(path, source)
    if len({build.wheel.name.platform for build in builds}) > 1:
        notes.append(f"the platform tags differ; the strictest is {name.platform}")

    contents.added.append(f"{dist_info}/{MANIFEST_FILE}")
    keeps_requires = can_be_merged_again and any(b.variant.torch or b.torch_floor for b in builds)
    merged_builds = tuple(
        MergedBuild(
            build.variant,
            build.stamp,
            build.floor,
            contents.files[build.variant],
            own_libraries(preloads[build.variant]),
            tuple(need.text for need in build.needs) if keeps_requires else None,
        )
        for build in builds
    )
    manifest = Manifest(merged_builds, tuple(contents.added), split_set)
    described = metadata.merged_metadata(builds, name, notes)
    rewritten: dict[str, Content] = {
        "METADATA": described.encode(),
        "WHEEL": metadata.merged_wheel_file(builds, name),
        "entry_points.txt": metadata.encode_entry_points(entry_points),
        MANIFEST_FILE: ManifestFile(manifest),
    }
    contents.members.update(
        (f"{dist_info}/{path}", data) for path, data in rewritten.items() if data
    )
    contents.check_names()
    if not split:
        return {name: contents.members}
    notes.append(f"split into {', '.join(manifest.split_projects)}")
    return split_wheels(contents.members, manifest, layout, name, described)
