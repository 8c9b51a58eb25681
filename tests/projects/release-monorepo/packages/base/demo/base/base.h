/* A dependant's binary holds the path at which its build found this header. */
static const char base_header[] = __FILE__;
