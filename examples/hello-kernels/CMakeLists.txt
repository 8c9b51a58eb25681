cmake_minimum_required(VERSION 3.26)
project(hello_kernels LANGUAGES CXX CUDA)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(hello_kernels MODULE WITH_SOABI module.cpp square.cu)
install(TARGETS hello_kernels DESTINATION .)
