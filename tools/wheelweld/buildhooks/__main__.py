"""Writing the shims in a container, into which wheelweld itself cannot look."""

import os

from . import settings
from .compiler import shims

shims.write_shims(settings.current().shims, os.environ["PATH"], shims.launch_command())
