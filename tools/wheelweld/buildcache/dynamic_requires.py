"""Filling a cached build environment, and caching get_requires_for_build_wheel()."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wheelweld import memos
from wheelweld.buildcache.build_record import BuildKey, sibling_digests
from wheelweld.buildcache.context import CachedContext
from wheelweld.buildcache.step_records import traced
from wheelweld.buildhooks.store.dependencies import Dependencies
from wheelweld.sources.listing import SOURCE_SUFFIXES

if TYPE_CHECKING:
    from wheelweld.building.builders.local.backend import Backend


@dataclass(frozen=True)
class DynamicRequires:
    """The backend's answer, and all that it follows from."""

    requirements: list[str]
    key: str
    outside: Dependencies  # what the backend read for it outside the build folder
    touched: list[str]  # and which of the package's own files
    is_tracked: bool

    @classmethod
    def load(cls, file: Path) -> "DynamicRequires | None":
        def decode(fields: dict[str, Any]) -> DynamicRequires:
            fields["outside"] = Dependencies(*fields["outside"])
            return cls(**fields)

        return memos.load(file, decode)

    def holds_for(self, key: str) -> bool:
        return self.is_tracked and self.key == key and not self.outside.first_change()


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
            environment.install(static + dynamic, upgrade=anew)
            siblings = sibling_digests(context.request, environment.venv.installed())
            cached.filled_from.update(static=static_key, dynamic=dynamic, siblings=siblings)

    if not reuse or cached.why_stale() or cached.filled_from["static"] != static_key:
        file.unlink(missing_ok=True)
        install([], anew=True)
    elif environment.by_path() or _siblings_changed(context):
        install(cached.filled_from["dynamic"])

    answer = DynamicRequires.load(file)
    if not (answer and answer.holds_for(_answer_key(key))):
        answer = _ask(context, backend, key)
    if cached.filled_from["dynamic"] not in ([], answer.requirements):
        install([])  # the packages of the old answer may have swayed the new one
        answer = _ask(context, backend, key)
    if cached.filled_from["dynamic"] != answer.requirements:
        install(answer.requirements)
    environment.verify()
    return answer


def _siblings_changed(context: CachedContext) -> bool:
    now = sibling_digests(context.request, context.environment.venv.installed())
    return bool(context.cached_environment.filled_from["siblings"] != now)


def _ask(context: CachedContext, backend: "Backend", key: BuildKey) -> DynamicRequires:
    requirements, journal = backend.dynamic_requires(), context.journal()
    answer = DynamicRequires(
        requirements, _answer_key(key), traced(journal), journal.touched, not journal.untracked
    )
    memos.save(context.build_dir.dynamic_requires, vars(answer))
    return answer


def _answer_key(key: BuildKey) -> str:
    """Cache key for get_requires_for_build_wheel(). C and Cython sources count by name alone."""
    files = {
        name: None if Path(name).suffix in SOURCE_SUFFIXES else digest
        for name, digest in key["files"].items()
    }
    return memos.cache_key({**key, "files": files})
