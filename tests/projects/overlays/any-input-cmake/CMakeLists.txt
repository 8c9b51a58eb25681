cmake_minimum_required(VERSION 3.20)
project(demo C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

add_custom_command(
  OUTPUT generated.h COMMAND Python::Interpreter ${CMAKE_SOURCE_DIR}/generate.py generated.h)
file(GLOB sources *.c deps/*.c ../common/*.c ../vendor/*.c)
python_add_library(demo MODULE WITH_SOABI ${sources} generated.h)
target_include_directories(
  demo PRIVATE . deps ../common ../vendor $ENV{OUTSIDE} ${CMAKE_BINARY_DIR})
install(TARGETS demo DESTINATION .)
