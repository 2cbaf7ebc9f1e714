// What the stand-ins for NVIDIA's libraries share. Their state is in the directory that they were loaded from.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void state_path(char path[PATH_MAX], const char *format, ...) {
	Dl_info self;
	dladdr((void *)state_path, &self);
	int length = snprintf(path, PATH_MAX, "%.*s/", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(path + length, PATH_MAX - length, format, arguments);
	va_end(arguments);
}
