from hello_versions.headers import version


def report() -> str:
    return "built for CUDA {}.{}".format(*version())
