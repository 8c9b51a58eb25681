"""A back end whose wheel holds a word from its one requirement, which a test supplies."""

import zipfile

import helper


def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{folder}/worded-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("word.txt", helper.WORD)
    return "worded-1-py3-none-any.whl"
