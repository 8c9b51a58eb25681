cmake_minimum_required(VERSION 3.26...4.2)
# It names no architecture: wheelweld gives those of ci/versions.yml in CUDAARCHS.
project(weldgpu_kernels LANGUAGES CXX CUDA)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(SKBUILD_SABI_VERSION) # a free-threaded Python has no stable ABI
  set(stable_abi USE_SABI ${SKBUILD_SABI_VERSION})
endif()

python_add_library(_launch MODULE WITH_SOABI ${stable_abi} native/module.cpp native/kernels.cu)
set_target_properties(
  _launch PROPERTIES CUDA_STANDARD 17 CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
)
if(NOT WIN32)
  # Exported, the static runtime's symbols could bind to another copy in the process.
  target_link_options(_launch PRIVATE LINKER:--exclude-libs,ALL)
endif()
install(TARGETS _launch DESTINATION weldgpu/kernels)
