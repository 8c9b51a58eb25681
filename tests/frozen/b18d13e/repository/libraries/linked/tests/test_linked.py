from linked import runtime


def test_the_library_and_the_settings_are_of_the_major_of_the_build():
    assert runtime.LOADED == runtime.BUILT
    assert runtime.IS_LEGACY == (runtime.BUILT == 12)
