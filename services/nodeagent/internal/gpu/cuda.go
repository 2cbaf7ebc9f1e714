//go:build linux && cgo

package gpu

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stddef.h>

static int (*init)(unsigned), (*get_device)(int *, int), (*retain_context)(void **, int), (*set_context)(void *);
static int (*mem_alloc)(unsigned long long *, size_t);

// load_cuda returns NULL, or what went wrong.
static const char *load_cuda(void) {
	void *cuda = dlopen("libcuda.so.1", RTLD_LAZY);
	int found = cuda && (init = dlsym(cuda, "cuInit")) && (get_device = dlsym(cuda, "cuDeviceGet")) &&
		(retain_context = dlsym(cuda, "cuDevicePrimaryCtxRetain")) && (set_context = dlsym(cuda, "cuCtxSetCurrent")) &&
		(mem_alloc = dlsym(cuda, "cuMemAlloc_v2"));
	return found ? NULL : dlerror();
}

static int open_context(void) {
	int code, device;
	void *context;
	if ((code = init(0)) || (code = get_device(&device, 0)) || (code = retain_context(&context, device))) return code;
	return set_context(context);
}

static int allocate(size_t bytes) {
	unsigned long long address;
	return mem_alloc(&address, bytes);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
)

// openCUDA makes a context on the first visible card, for the calling goroutine. The function returns CUDA's code.
func openCUDA() (allocate func(bytes uint64) int, err error) {
	runtime.LockOSThread()
	if problem := C.load_cuda(); problem != nil {
		return nil, errors.New(C.GoString(problem))
	}
	if code := C.open_context(); code != 0 {
		return nil, fmt.Errorf("CUDA gives error %d when asked for a context", int(code))
	}
	return func(bytes uint64) int { return int(C.allocate(C.size_t(bytes))) }, nil
}
