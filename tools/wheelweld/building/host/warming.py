"""Readying a build environment's worker for the next edit."""

from wheelweld.building.cache.plan import Plan
from wheelweld.building.cache.receipt import Receipt
from wheelweld.building.host.context import BuildContext

_SETUPTOOLS = "setuptools.build_meta"


def warm_up(context: BuildContext, receipt: Receipt) -> None:
    system = context.request.spec.package.pyproject.get("build-system", {})
    # Any other back end may want to set things up before it imports setuptools.
    is_plain = system.get("build-backend", _SETUPTOOLS).partition(":")[0] == _SETUPTOOLS
    modules = [_SETUPTOOLS] * is_plain + ["Cython"] * (
        "cython" in context.kept.environment.installed()
    )
    plan = Plan.read(context.slot.plan)
    files = [*receipt.outside.files, *map(str, context.slot.precompiled.glob("*"))]
    with context.worker() as worker:
        worker.warm(modules, plan.pxds if plan else [], files)
