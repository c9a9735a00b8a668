/* Stands in for libcuda beside nvml.c. It numbers the four GPUs in reverse, as if the last were fastest. */
#include <string.h>

int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 4; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = 3 - ordinal; return 0; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, 0, 16); uuid[15] = device; return 0; }
