"""It links the toolkit's runtime and uses no bindings, so its stamps are of format 2."""

import os

from setuptools import Extension, setup

os.environ["LDSHARED"] = "gcc -shared"  # without the RPATH of the Python that builds it
macros = [("LEGACY", os.environ.get("LINKED_LEGACY", "0")), ("Py_LIMITED_API", "0x030b0000")]
module = Extension(
    "linked.runtime",
    ["runtime.c"],
    libraries=["cudart"],
    define_macros=macros,
    extra_link_args=["-Wl,--no-as-needed"],  # auditwheel wants to see a libc
    py_limited_api=True,
)
options = {"bdist_wheel": {"py_limited_api": "cp311"}}
setup(packages=["linked"], ext_modules=[module], options=options)
