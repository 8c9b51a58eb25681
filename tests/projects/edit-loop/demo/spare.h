#define SPARE 7
