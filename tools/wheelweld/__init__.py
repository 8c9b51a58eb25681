"""Build a package once for each CUDA major and weld the builds into one wheel.

The public surface is the command line and `wheelweld.sessions.register`. Every other module in
this package is private and may change in any release.
"""

__version__ = "0.2.0"
