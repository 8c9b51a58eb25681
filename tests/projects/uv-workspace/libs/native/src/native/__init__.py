from native.built import MAJOR


def name():
    if MAJOR == 12:
        raise ValueError("too old")
    return "new"
