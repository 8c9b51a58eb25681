"""Leading every compiler call of a build on this machine through the steps."""

import os
from pathlib import Path

from wheelweld.building.cache.slot import Slot
from wheelweld.building.steps import PACKAGE, shims
from wheelweld.building.steps.commands import LAUNCHERS
from wheelweld.environments.virtual import Environment


def through_shims(
    variables: dict[str, str], slot: Slot, environment: Environment
) -> dict[str, str]:
    """Write the shims, and return `variables` as they must be for the build to meet them."""
    package = environment.site_packages / PACKAGE
    launch = shims.launch_command(str(environment.python), str(package))
    if not slot.shims.exists():  # a patch has those of the build before it
        shims.write_shims(str(slot.shims), variables["PATH"], launch)
    changed = {"PATH": os.pathsep.join([str(slot.shims), variables["PATH"]])}
    for name in variables.keys() & {"CC", "CXX"}:
        changed[name] = shims.redirected(variables[name], str(slot.shims / f".{name}"), launch)
    for name, launcher in shims.launcher_variables(str(slot.shims)).items():
        # A compiler cache belongs behind the steps, which call it.
        if Path(variables.get(name, "")).name in ("", *LAUNCHERS):
            changed[name] = launcher
    if len(str(slot.stray_rules).split()) == 1:  # gcc would cut the path at a space
        changed[shims.STRAY_RULES_VARIABLE] = str(slot.stray_rules)
    return variables | changed
