cmake_minimum_required(VERSION 3.20)
project(demo C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
set(tool ${Python_EXECUTABLE} ${CMAKE_SOURCE_DIR}/tool.py)

# It names no dependency on its input, so a build in a kept folder would go stale.
add_custom_command(
  OUTPUT generated.h COMMAND ${tool} header ${CMAKE_SOURCE_DIR}/generated.txt generated.h)
add_library(archive STATIC archive.c)
set_target_properties(archive PROPERTIES POSITION_INDEPENDENT_CODE ON)
python_add_library(module MODULE WITH_SOABI demo/module.c generated.h)
target_include_directories(module PRIVATE ${CMAKE_BINARY_DIR})
target_link_libraries(module PRIVATE archive)
add_custom_command(
  TARGET module POST_BUILD
  COMMAND ${CMAKE_STRIP} $<TARGET_FILE:module>
  COMMAND ${tool} digest $<TARGET_FILE:module> digest.txt)

file(STRINGS configured.txt configured)
target_compile_definitions(archive PRIVATE from_archive=from_${configured})
target_compile_definitions(module PRIVATE from_archive=from_${configured})

install(TARGETS module DESTINATION demo)
install(FILES ${CMAKE_BINARY_DIR}/digest.txt DESTINATION demo)
