# CMake's toolchain file for the sysroot builder. The compilers come from CC and CXX.

# The sysroot stands in for this machine's system folders, as a container's own would.
# CMAKE_FIND_ROOT_PATH would hide the build's requirements, or multiply every search by its roots.
list(APPEND CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local /usr/X11R6 /usr/pkg /opt)
list(APPEND CMAKE_SYSTEM_PREFIX_PATH "$ENV{WHEELWELD_SYSROOT}/usr")
# Or the length of the build folder's path would show in the binaries.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# Files are installed as in the manylinux image, whatever this machine's distribution does.
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}/cmake_modules")
set(CMAKE_INSTALL_SO_NO_EXE 0)

if(DEFINED ENV{WHEELWELD_CROSS_PROCESSOR})
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR "$ENV{WHEELWELD_CROSS_PROCESSOR}")
  set(CMAKE_CROSSCOMPILING_EMULATOR "$ENV{WHEELWELD_CROSS_EMULATOR}")
  # The linker searches these by itself, so they need no RPATH.
  string(REPLACE ":" ";" _wheelweld_libraries "$ENV{WHEELWELD_LIBRARY_PATH}")
  list(APPEND CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES ${_wheelweld_libraries})
endif()
