int from_archive(void) { return 1000; }
