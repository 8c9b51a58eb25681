import zipfile


def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{folder}/bare-1-py3-none-any.whl", "w") as wheel:
        metadata = "Metadata-Version: 2.1\nName: bare\nVersion: 1"
        wheel.writestr("bare-1.dist-info/METADATA", metadata)
        wheel.writestr("bare-1.dist-info/WHEEL", "Wheel-Version: 1.0")
        wheel.writestr("bare-1.dist-info/RECORD", "")
    return "bare-1-py3-none-any.whl"
