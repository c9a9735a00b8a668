/* Stands in for libnvidia-ml: four GPUs that draw 300 W each, on a counter that moves every 100 ms.
   With $MIG set, they refuse the memory query, as GPUs that MIG has split do.
   With $FIRST_ALLOWED, those before it cannot be opened. With $MIXED, the last is of another model.
   With $INSTANT, they have an instant reading too, of 301 to 304 W. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { OK = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, POWER_INSTANT = 186 };
struct field { unsigned id, scope; long long time, latency; int type, status; unsigned value; };

int nvmlInitWithFlags(unsigned flags) { return OK; }
int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 4; return OK; }
int nvmlSystemGetDriverVersion(char *version, unsigned size) { strcpy(version, "570.0"); return OK; }
int nvmlDeviceGetPowerUsage(void *gpu, unsigned *milliwatts) { *milliwatts = 300000; return OK; }

int nvmlDeviceGetMemoryInfo(void *gpu, unsigned long long *total) {
    *total = 24ULL << 30;
    return getenv("MIG") ? NO_PERMISSION : OK;
}

int nvmlDeviceGetTotalEnergyConsumption(void *gpu, unsigned long long *millijoules) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *millijoules = (now.tv_sec * 10ULL + now.tv_nsec / 100000000) * 30000;
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, size_t *handle) {
    *handle = index + 1;
    return getenv("FIRST_ALLOWED") && index < atoi(getenv("FIRST_ALLOWED")) ? NO_PERMISSION : OK;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, size_t *handle) {
    *handle = uuid[strlen(uuid) - 1] - '0' + 1;
    return OK;
}

int nvmlDeviceGetName(size_t gpu, char *name, unsigned size) {
    strcpy(name, getenv("MIXED") && gpu == 4 ? "NVIDIA H100" : "NVIDIA L4");
    return OK;
}

int nvmlDeviceGetFieldValues(size_t gpu, int count, struct field *field) {
    field->status = getenv("INSTANT") && field->id == POWER_INSTANT ? OK : NOT_SUPPORTED;
    field->value = 300000 + 1000 * gpu;
    return OK;
}
