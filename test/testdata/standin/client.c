// cuda-client is a CUDA program, for the stand-in or for a real driver. It takes its arguments in turn:
// a number is MiB to allocate, +FILE writes its pid there, uid=N changes its user, and anything else is a file to wait for.
// It exits with 1 at the first error.
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void check(const char *call, int code) {
	if (code) {
		printf("%s: error %d\n", call, code);
		exit(1);
	}
}

#define CUDA(name, ...) check(#name, ((int (*)())dlsym(cuda, #name))(__VA_ARGS__))

int main(int count, char **arguments) {
	void *cuda = dlopen("libcuda.so.1", RTLD_LAZY), *context = NULL;
	check("dlopen", !cuda);
	for (int i = 1, device, uid; i < count; i++) {
		const char *step = arguments[i];
		if (sscanf(step, "uid=%d", &uid) == 1) {
			check("setuid", setuid(uid));
		} else if (isdigit(*step)) {
			if (!context) {
				context = &device;
				CUDA(cuInit, 0);
				CUDA(cuDeviceGet, &device, 0);
				CUDA(cuDevicePrimaryCtxRetain, &context, device);
				CUDA(cuCtxSetCurrent, context);
			}
			unsigned long long address;
			CUDA(cuMemAlloc_v2, &address, (size_t)atol(step) << 20);
		} else if (*step == '+') {
			FILE *file = fopen(step + 1, "w");
			check("fopen", !file);
			fprintf(file, "%d\n", getpid());
			fclose(file);
		} else {
			while (access(step, F_OK)) usleep(20000);
		}
	}
	return 0;
}
