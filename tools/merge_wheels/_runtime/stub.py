# Added by wheelweld: imports the build of this module for the CUDA major in use.
TYPE_CHECKING = False
if not TYPE_CHECKING:
    import _wheelweld_project

    _wheelweld_project.selector.load("path/of/the/stub.py", globals())
else:
    from typing import Any

    def __getattr__(name: str) -> Any: ...
