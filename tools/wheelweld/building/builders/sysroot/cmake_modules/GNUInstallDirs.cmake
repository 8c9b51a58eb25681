# The manylinux image installs libraries into lib64, and packages look for them there. CMake's own
# module would choose by this machine's distribution, and take lib when it cross-compiles.
if(NOT DEFINED CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib64 CACHE PATH "Object code libraries (lib64)")
endif()
include("${CMAKE_ROOT}/Modules/GNUInstallDirs.cmake")
