/* What NVIDIA's static runtime expects of MSVC's own, so that MinGW can link it. */
#include <stdint.h>

uintptr_t __security_cookie = 0x2B992DDFA232;

/* MSVC's callers rely on these two to keep every register, which C could not promise. */
__asm__(
    ".text\n"
    ".globl __security_check_cookie\n"
    "__security_check_cookie: ret\n"
    "dispatch_indirect_call: jmp *%rax\n"
    ".data\n"
    ".globl __guard_dispatch_icall_fptr\n"
    "__guard_dispatch_icall_fptr: .quad dispatch_indirect_call\n"
    ".text\n");

int __GSHandlerCheck(void) { return 1; /* ExceptionContinueSearch */ }
