static long from_c() { return 1000 + FROM_SETUP; }
