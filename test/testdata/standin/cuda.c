// A stand-in for libcuda.so.1. Like the real one it runs with no limit, and no error, if it finds no MPS daemon, and limits only its own process.
#include "standin.h"

#include <sys/socket.h>
#include <sys/un.h>

enum { OUT_OF_MEMORY = 2, NO_DEVICE = 100, MPS_CONNECTION_FAILED = 805, MPS_NOT_READY = 807 };

static char uuid[96];
static unsigned long long used_mib, limit_mib;
static int daemon_socket = -1;

static void record(void) {
	char draft[PATH_MAX], path[PATH_MAX];
	state_path(draft, "processes/.%d", getpid());
	state_path(path, "processes/%d", getpid());
	FILE *file = fopen(draft, "w");
	if (!file) abort();
	fprintf(file, "%s %llu %d\n", uuid, used_mib, daemon_socket >= 0);
	fclose(file);
	rename(draft, path);
}

// A client that exits in good order says so. The daemon takes any other's death for one with work in flight.
static void leave(void) { send(daemon_socket, "bye\n", 4, MSG_NOSIGNAL); }

int cuInit(unsigned flags) {
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	return visible && sscanf(visible, "%95[^,]", uuid) == 1 ? 0 : NO_DEVICE;
}

int cuDeviceGet(int *device, int ordinal) { return *device = 0; }
int cuCtxSetCurrent(void *context) { return 0; }

int cuDevicePrimaryCtxRetain(void **context, int device) {
	const char *pipe = getenv("CUDA_MPS_PIPE_DIRECTORY"), *limit = getenv("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT");
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof address.sun_path, "%s/control", pipe ? pipe : "");
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	if (pipe && !connect(fd, (struct sockaddr *)&address, sizeof address)) {
		char answer[32] = "";
		if (dprintf(fd, "client %s\n", uuid) < 0 || read(fd, answer, sizeof answer - 1) <= 0) return MPS_CONNECTION_FAILED;
		if (!strcmp(answer, "limited\n")) {
			if (limit) sscanf(limit, "0=%lluM", &limit_mib);
		} else if (strcmp(answer, "unlimited\n")) {
			return MPS_NOT_READY;
		}
		daemon_socket = fd;
		atexit(leave);
	}
	record();
	return 0;
}

int cuMemAlloc_v2(unsigned long long *address, size_t bytes) {
	if (limit_mib && used_mib + (bytes >> 20) > limit_mib) return OUT_OF_MEMORY;
	used_mib += bytes >> 20;
	record();
	return 0;
}
