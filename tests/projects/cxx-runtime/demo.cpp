// Uses parts of the C++ library that are newer than manylinux_2_28's, beside parts that it has.
#include <Python.h>
#include <omp.h>

#include <charconv>
#include <filesystem>
#include <future>
#include <iostream>
#include <sstream>

static std::string report() {
    std::ostringstream out;
    try {
        std::async([] { return std::filesystem::file_size("/no/such/file"); }).get();
    } catch (const std::filesystem::filesystem_error &error) {
        out << error.path1().filename() << (error.code() == std::errc::no_such_file_or_directory);
    }
    char digits[32] = {};
    std::to_chars(digits, digits + sizeof digits - 1, 0.1 + 0.2);
    out << ' ' << digits << ' ' << std::uncaught_exceptions() << ' ' << (omp_get_max_threads() > 0);
    std::cout << std::flush;
    return out.str();
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo", nullptr, -1};

PyMODINIT_FUNC PyInit_demo() {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddStringConstant(module, "value", report().c_str());
    PyModule_AddIntConstant(module, "gcc", __GNUC__);
    return module;
}
