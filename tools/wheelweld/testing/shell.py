"""A place to work in: the built packages, their test requirements and a toolkit, of one major."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelweld.buildcache.builder import local_builder
from wheelweld.building.flow import build
from wheelweld.building.spec import BuildSpec, Options
from wheelweld.building.toolkits import Toolkits
from wheelweld.config.project import Package, Project
from wheelweld.console import Progress
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.cuda.variables import toolkit_variables
from wheelweld.environments.pythons import Python
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import UsageError
from wheelweld.files import write_text
from wheelweld.sources.components import components_of
from wheelweld.testing.cached import cached_testbed
from wheelweld.testing.entering import changes_inside, write_entrance
from wheelweld.testing.flow import trials_of
from wheelweld.testing.programs import INSTALLED_FIRST
from wheelweld.testing.testbed import Testbed, Trial
from wheelweld.wheels import modules_in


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
        built = build(project, packages, folder, options, builder, progress)
        *_, trial = trials_of(built, project, options, tested=packages)
        toolkit = _toolkit(project, trial, python, options, progress)
        with cached_testbed(
            trial, python, progress, use="shell", refresh=not options.cache.results
        ) as testbed:
            _prefer_installed(testbed, trial)
            testbed = _compiling_with(toolkit, testbed.with_toolkit(toolkit.root))
            testbed = testbed.with_settings(trial.selector_variables)
            if not command:
                entrance = write_entrance(testbed, testbed.path.parent, trial.variant)
                return Launch([str(entrance)], dict(os.environ))
    variables = testbed.with_settings(changes_inside(testbed)).variables()
    if not (program := shutil.which(command[0], path=variables["PATH"])):
        raise UsageError(f"there is no program '{command[0]}' in the environment or on PATH")
    return Launch([program, *command[1:]], variables)


def _toolkit(
    project: Project, trial: Trial, python: Python, options: Options, progress: Progress
) -> Toolkit:
    """As for the build of the last package, with the components that any of them needs."""
    *_, last = trial.wheels
    components = frozenset[str]().union(*map(components_of, trial.wheels))
    spec = BuildSpec(last, trial.cuda.variant, python.version)
    return Toolkits(project.versions, options, progress).toolkit(spec, components)


def _compiling_with(toolkit: Toolkit, testbed: Testbed) -> Testbed:
    variables = toolkit_variables(toolkit, windows=os.name == "nt")
    for name, folders in variables.search_paths.items():
        testbed = testbed.with_search_path(name, map(Path, folders))
    # First again: a toolkit in /usr or in conda has a Python beside its nvcc.
    return testbed.with_settings(variables.values).with_search_path("PATH", [testbed.scripts])


def _prefer_installed(testbed: Testbed, trial: Trial) -> None:
    """The user stands in the checkout, where Python would find the source with nothing compiled."""
    modules = {m for wheel in trial.wheels.values() for m in modules_in(wheel, trial.variant)}
    outermost = sorted(m for m in modules if m.rpartition(".")[0] not in modules)
    helper = testbed.add_helper(INSTALLED_FIRST)
    line = f"import {helper}; {helper}.prefer({outermost!a})\n"
    write_text(testbed.site_packages / f"{helper}.pth", line)
