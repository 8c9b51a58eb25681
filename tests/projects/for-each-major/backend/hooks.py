"""A back end with no requirements. Its module says its major, and the `base` that it saw."""

import os
import tomllib
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256
from importlib import metadata


def build_wheel(folder, config_settings=None, metadata_directory=None):
    with open("pyproject.toml", "rb") as stream:
        settings = tomllib.load(stream)
    major, project = os.environ["WHEELWELD_BUILD_CUDA_MAJOR"], settings["project"]
    name = project["name"] + settings["tool"].get("suffix", "").format(major)
    version = project["version"]
    base = next((found.version for found in metadata.distributions(name="base")), None)
    stem = f"{name.replace('-', '_')}-{version}"
    files = {
        f"{project['name']}.py": f"MAJOR, BASE, VERSION = {major}, {base!r}, {version!r}",
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{stem}.dist-info/RECORD,,\n"
    with zipfile.ZipFile(f"{folder}/{stem}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
            digest = urlsafe_b64encode(sha256(text.encode()).digest()).decode().rstrip("=")
            record += f"{path},sha256={digest},{len(text)}\n"
        wheel.writestr(f"{stem}.dist-info/RECORD", record)
    return f"{stem}-py3-none-any.whl"
