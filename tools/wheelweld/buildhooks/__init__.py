"""What runs inside a build environment, around the build backend.

Every build gets the compiler wrapper, which adds wheelweld's flags, holds the builds to `-j`, and
writes into the journal what each call compiled against. The guards judge the build by that.

A cached build gets more. Each call of Cython, a compiler or a linker is a step, whose outputs come
from the store if its inputs are unchanged. All else that the backend reads or runs goes into the
journal too, so that wheelweld knows whether the wheel may be used again.

This package and `wheelweld.memos` are copied into the build environment, where a .pth file calls
`startup.attach`. They use only the standard library, and run on every Python from 3.9 on.
"""
