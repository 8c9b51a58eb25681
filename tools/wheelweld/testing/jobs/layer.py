"""The packages of the interpreter given with `--python`, which a job sees beneath its own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions

from packaging.utils import canonicalize_name

from wheelweld import process
from wheelweld.environments.pythons import Python
from wheelweld.environments.virtual import Environment
from wheelweld.files import write_text
from wheelweld.testing.programs import SITE_LISTER


@dataclass(frozen=True)
class Layer:
    sites: Sequence[str]

    @classmethod
    def of(cls, python: Python) -> "Layer":
        return cls(json.loads(process.run([python.executable, "-I", SITE_LISTER])))

    @property
    def torch(self) -> Distribution | None:
        return next(iter(distributions(name="torch", path=list(self.sites))), None)

    @property
    def versions(self) -> dict[str, str]:
        found = reversed(
            list(distributions(path=list(self.sites)))
        )  # the first site's hides others
        return dict(sorted({canonicalize_name(d.name): d.version for d in found if d.name}.items()))

    def lay_under(self, environment: Environment) -> list[str]:
        """Show the layer's packages after the environment's own. Returns options for uv."""
        lines = (f"import site; site.addsitedir({site!a})\n" for site in self.sites)
        write_text(environment.site_packages / "zz_wheelweld_layer.pth", "".join(lines))
        if self.torch is None:
            return []
        # uv does not see the layer, and would fetch another torch for a package that requires one.
        overrides = environment.path / "overrides.txt"
        write_text(overrides, "torch; sys_platform == 'never'\n")
        return [f"--overrides={overrides.as_uri()}"]
