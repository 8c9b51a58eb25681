"""A place to work in: the built packages, their test requirements and a toolkit, of one major."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wheelweld.buildcache.builder import local_builder
from wheelweld.building.flow import build
from wheelweld.building.spec import Options
from wheelweld.config.project import Package, Project
from wheelweld.config.requirements import with_packages_for_tests
from wheelweld.console import Progress
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import UsageError
from wheelweld.sources.components import components_of
from wheelweld.testing.cached import cached_testbed
from wheelweld.testing.checkout import prefer_installed
from wheelweld.testing.entering import changes_inside, write_entrance
from wheelweld.testing.flow import trials_of
from wheelweld.testing.toolkit import compiling_with, toolkit_for


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    variables: dict[str, str]


def prepare_shell(
    project: Project,
    packages: Sequence[Package],
    options: Options,
    command: Sequence[str],
    progress: Progress,
) -> Launch:
    """Build the one major of `options`, and say how to start `command`, or else a shell."""
    (python,) = options.pythons
    (cuda,) = project.versions.select(options.cuda)
    if cuda.torch:  # a shell has one torch
        options = replace(options, cuda=[*options.cuda, cuda.torch_variants[-1].label])
    with scratch_folder() as folder:
        builder = local_builder(project, options, progress)
        needed = with_packages_for_tests(project, packages)
        built = build(project, needed, folder, options, builder, progress)
        *_, trial = trials_of(built, project, options, tested=packages)
        *_, last = trial.wheels
        components = frozenset[str]().union(*map(components_of, trial.wheels))
        toolkit = toolkit_for(last, trial, python.version, components, progress)
        with cached_testbed(
            trial, python, progress, use="shell", refresh=not options.cache.results
        ) as testbed:
            prefer_installed(testbed, trial)
            testbed = compiling_with(toolkit, testbed)
            testbed = testbed.with_settings(trial.selector_variables)
            if not command:
                entrance = write_entrance(testbed, testbed.path.parent, trial.variant)
                return Launch([str(entrance)], dict(os.environ))
    variables = testbed.with_settings(changes_inside(testbed)).variables()
    if not (program := shutil.which(command[0], path=variables["PATH"])):
        raise UsageError(f"there is no program '{command[0]}' in the environment or on PATH")
    return Launch([program, *command[1:]], variables)
