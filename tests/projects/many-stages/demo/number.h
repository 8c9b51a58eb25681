#define NUMBER 1000
