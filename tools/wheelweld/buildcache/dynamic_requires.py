"""Filling a cached build environment, and caching get_requires_for_build_wheel()."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wheelweld import memos
from wheelweld.buildcache.build_record import BuildKey, sibling_digests
from wheelweld.buildcache.context import CachedContext
from wheelweld.buildcache.observed_inputs import ObservedInputs
from wheelweld.secrets import holds_secret
from wheelweld.sources.listing import SOURCE_SUFFIXES

if TYPE_CHECKING:
    from wheelweld.building.builders.local.backend import Backend


@dataclass(frozen=True)
class DynamicRequires:
    """The backend's answer, and all that it follows from."""

    requirements: list[str]
    key: str
    observed: ObservedInputs
    used_by_backend: list[str]  # the files of the copy that may have swayed it

    @classmethod
    def load(cls, file: Path) -> "DynamicRequires | None":
        def decode(fields: dict[str, Any]) -> DynamicRequires:
            fields["observed"] = ObservedInputs.decode(fields["observed"])
            return cls(**fields)

        return memos.load(file, decode)

    def holds_for(self, context: CachedContext, key: BuildKey) -> bool:
        if self.key != _answer_key(context, key, self.used_by_backend):
            return False
        return not self.observed.why_changed(context.request.snapshot, context.hidden)


def fill_environment(
    context: CachedContext, backend: "Backend", key: BuildKey, *, reuse: bool
) -> DynamicRequires:
    """Have the environment hold what a fresh one would: the static and the dynamic requirements."""
    cached, environment = context.cached_environment, context.environment
    static, file = backend.static_requires(), context.build_dir.dynamic_requires
    toolkit = context.request.toolkit
    static_key = memos.cache_key(static, toolkit and (toolkit.version, toolkit.with_bindings))

    def install(dynamic: list[str], *, anew: bool = False) -> None:
        with cached.changing(anew=anew):
            if anew:
                environment.add_hooks()
            environment.install(static + dynamic, refresh=anew)
            siblings = sibling_digests(context.request, environment.venv.installed())
            cached.filled_from.update(
                static=static_key, dynamic=memos.cache_key(dynamic), siblings=siblings
            )

    def has(dynamic: list[str]) -> bool:
        return bool(cached.filled_from["dynamic"] == memos.cache_key(dynamic))

    answer = DynamicRequires.load(file)
    if not reuse or cached.why_stale() or cached.filled_from["static"] != static_key:
        install([], anew=True)
        answer = None
    elif environment.by_path() or _siblings_changed(context):
        install(answer.requirements if answer else [])
        answer = None

    if not (answer and answer.holds_for(context, key)):
        file.unlink(missing_ok=True)
        answer = _ask(context, backend, key)
    if not (has([]) or has(answer.requirements)):
        install([])  # the packages of the old answer may have swayed the new one
        answer = _ask(context, backend, key)
    if not has(answer.requirements):
        install(answer.requirements)
    environment.verify()
    return answer


def _siblings_changed(context: CachedContext) -> bool:
    now = sibling_digests(context.request, context.environment.venv.installed())
    return bool(context.cached_environment.filled_from["siblings"] != now)


def _ask(context: CachedContext, backend: "Backend", key: BuildKey) -> DynamicRequires:
    requirements, journal = backend.dynamic_requires(), context.journal().of_last_hook()
    used_by_backend = [p for p in journal.uses() if p.startswith(str(context.build_dir.source))]
    answer_key = _answer_key(context, key, used_by_backend)
    answer = DynamicRequires(requirements, answer_key, context.observed(journal), used_by_backend)
    # What the hook lacked shows only in a build that runs it.
    is_complete = not any(report.held_back for report in journal.mirror_reports)
    if is_complete and not holds_secret(" ".join(requirements)):
        saved = vars(answer) | {"observed": vars(answer.observed)}
        memos.save(context.build_dir.dynamic_requires, saved)
    return answer


def _answer_key(context: CachedContext, key: BuildKey, used_by_backend: list[str]) -> str:
    """Cache key for get_requires_for_build_wheel(). C and Cython sources count by name alone,
    unless the backend did more with one than compile it.
    """
    copies = context.request.snapshot.files_in(context.build_dir.source)
    read = {copies[path] for path in used_by_backend if path in copies}
    files = {
        name: digest if name in read or not name.endswith(tuple(SOURCE_SUFFIXES)) else None
        for name, digest in key["files"].items()
    }
    return memos.cache_key({**key, "files": files}, vars(context.attempt))
