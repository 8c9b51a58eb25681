"""What runs inside a testbed. These files import nothing of wheelweld, and work on Python 3.10."""

from pathlib import Path

CHECKOUT_PLUGIN = Path(__file__).with_name("checkout_plugin.py")
INSTALLED_FIRST = Path(__file__).with_name("installed_first.py")
NUMBA_CUDA_PLUGIN = Path(__file__).with_name("numba_cuda_plugin.py")
PYTEST_PLUGIN = Path(__file__).with_name("pytest_plugin.py")
SITE_LISTER = Path(__file__).with_name("site_lister.py")
