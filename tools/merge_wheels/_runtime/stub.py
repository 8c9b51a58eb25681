# Added by wheelweld: imports the build of this module for the CUDA major in use.
TYPE_CHECKING = False  # pragma: no cover
if not TYPE_CHECKING:  # pragma: no cover
    import _wheelweld_project

    _wheelweld_project.selector.load("path/of/the/stub.py", globals())
else:  # pragma: no cover
    from typing import Any

    def __getattr__(name: str) -> Any: ...
