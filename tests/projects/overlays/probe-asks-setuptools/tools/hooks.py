from setuptools import build_meta


def get_requires_for_build_wheel(settings):
    return [*build_meta.get_requires_for_build_wheel(settings), "extra"]
