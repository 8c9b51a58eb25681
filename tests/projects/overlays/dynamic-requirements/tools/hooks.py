from setuptools.build_meta import build_wheel as wrapped


def get_requires_for_build_wheel(config_settings=None):
    return ["iniconfig", "cuda-bindings"]


def build_wheel(*arguments, **options):
    import iniconfig  # noqa: F401

    return wrapped(*arguments, **options)
