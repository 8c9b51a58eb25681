// With a C++ runtime of its own beside torch's, this crashes or miscounts the exceptions.
#include <c10/core/Device.h>
#include <c10/util/Exception.h>

#include <filesystem>
#include <iostream>
#include <sstream>

extern "C" void report() {
    std::ostringstream out;
    out << c10::Device("cuda:1");
    try {
        c10::Device("no such device");
    } catch (const c10::Error &) {
        out << " caught " << std::uncaught_exceptions();
    }
    struct Thrower : c10::WarningHandler {
        void process(const c10::Warning &) override { std::filesystem::current_path("/no/such"); }
    } thrower;
    c10::WarningUtils::WarningHandlerGuard guard(&thrower);
    try {
        TORCH_WARN("to the handler");
    } catch (const std::filesystem::filesystem_error &error) {
        out << " thrown through " << std::uncaught_exceptions();
        out << ' ' << (error.code() == std::errc::no_such_file_or_directory);
    }
    std::cout << out.str() << std::endl;
}
