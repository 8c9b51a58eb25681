import json
import os
import shutil
import zipfile


def get_requires_for_build_wheel(settings):
    return ["for-cuda-" + os.environ["WHEELWELD_BUILD_CUDA_MAJOR"]]


def build_wheel(folder, settings):
    with open("seen.json", "w") as seen:
        json.dump(dict(os.environ), seen)
    if extra := os.environ.get("DIST_EXTRA_CONFIG"):
        shutil.copy(extra, "seen.cfg")
    with zipfile.ZipFile(folder + "/probe-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("probe-1.0.dist-info/METADATA", "Name: probe\r\nVersion: 1.0\r\n")
        wheel.writestr("probe-1.0.dist-info/RECORD", "")
    return "probe-1.0-py3-none-any.whl"
