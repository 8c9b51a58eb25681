"""Compiling in a testbed, with the toolkit that its wheels were built with."""

import os
from pathlib import Path

from wheelweld.building.spec import BuildSpec, Options
from wheelweld.building.toolkits import Toolkits
from wheelweld.config.project import Package
from wheelweld.config.versions import Versions
from wheelweld.console import Progress
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.cuda.variables import toolkit_variables
from wheelweld.environments.cache import end_trust
from wheelweld.testing.testbed import Testbed, Trial


def toolkit_for(
    package: Package, trial: Trial, python: str, components: frozenset[str], progress: Progress
) -> Toolkit:
    end_trust()  # which --watch has for builds, whose inputs are observed
    options = Options(cuda=[trial.cuda.minor_release], pythons=[])
    spec = BuildSpec(package, trial.cuda.variant, python)
    return Toolkits(Versions(cuda=(trial.cuda,)), options, progress).toolkit(spec, components)


def compiling_with(toolkit: Toolkit, testbed: Testbed) -> Testbed:
    testbed = testbed.with_toolkit(toolkit.root)
    variables = toolkit_variables(toolkit, windows=os.name == "nt")
    for name, folders in variables.search_paths.items():
        testbed = testbed.with_search_path(name, map(Path, folders))
    # First again: a toolkit in /usr or in conda has a Python beside its nvcc.
    return testbed.with_settings(variables.values).with_search_path("PATH", [testbed.scripts])
