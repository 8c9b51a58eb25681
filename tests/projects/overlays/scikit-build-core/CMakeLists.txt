cmake_minimum_required(VERSION 3.18)
project(demo CXX)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
foreach(name _version _other)
  add_custom_command(OUTPUT ${name}.cpp VERBATIM COMMAND Python::Interpreter -m cython
    --cplus ${CMAKE_CURRENT_SOURCE_DIR}/src/demo/${name}.pyx -o ${name}.cpp)
  python_add_library(${name} MODULE ${name}.cpp WITH_SOABI)
  install(TARGETS ${name} DESTINATION demo)
endforeach()
