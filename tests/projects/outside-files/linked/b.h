#define B 10
