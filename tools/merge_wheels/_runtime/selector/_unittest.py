"""Makes `unittest discover` see the tests where the major's own wheel had them.

It names a module after its file, and refuses one whose `__file__` is another. It has no hook for
either, so this wraps private names, and leaves a unittest that lacks one of them alone.
"""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

from ._unmerged import UnmergedView

if TYPE_CHECKING:
    from . import CudaBuild


def adapt_discovery(build: CudaBuild, site: str) -> None:
    view = UnmergedView(build, site)
    module: Any = sys.modules["unittest.loader"]
    splitter = "_splitext" if hasattr(module, "_splitext") else "_jython_aware_splitext"
    try:
        splitext = getattr(module, splitter)
        find_tests = module.TestLoader._find_tests
        find_test_path = module.TestLoader._find_test_path
        folder_of = module.TestLoader._get_directory_containing_module
    except AttributeError:
        return

    def from_original_folder(loader: Any, start: str, *rest: Any, **named: Any) -> Any:
        loader._top_level_dir = view.original(loader._top_level_dir)
        return find_tests(loader, view.original(start), *rest, **named)

    def unless_hidden(loader: Any, path: str, *rest: Any, **named: Any) -> Any:
        return (None, False) if view.hides(path) else find_test_path(loader, path, *rest, **named)

    def folder_around_package(loader: Any, name: str) -> Any:
        file = view.original(sys.modules[name].__file__ or "")
        if os.path.basename(file) == "__init__.py":
            return os.path.dirname(os.path.dirname(os.path.abspath(file)))
        return folder_of(loader, name)

    setattr(module, splitter, lambda path: splitext(view.original(path)))
    module.TestLoader._find_tests = from_original_folder
    module.TestLoader._find_test_path = unless_hidden
    module.TestLoader._get_directory_containing_module = folder_around_package
