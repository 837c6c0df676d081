// A mock libcuda.so.1 that prints the launch arguments it receives from cuda-bindings.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

constexpr int NOT_FOUND = 500, INVALID_IMAGE = 200, INVALID_CONTEXT = 201;
static int contextDepth = 0;

extern "C" {

int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long, int*) {
    *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
    return *function ? 0 : NOT_FOUND;
}

int cuInit() { return 0; }
int cuGetExportTable() { return NOT_FOUND; }  // called by NVRTC
int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDeviceGetAttribute(int* sharedBytes) { return *sharedBytes = 9000, 0; }
int cuDevicePrimaryCtxRetain(long* context, int device) { return *context = 100 + device, 0; }
int cuCtxPushCurrent(long context) {
    return contextDepth++, std::printf("context %ld\n", context), 0;
}
int cuFuncGetAttribute(int* staticSharedBytes) { return *staticSharedBytes = 1000, 0; }
int cuFuncSetAttribute(void*, int, int bytes) { return std::printf("shared limit %d\n", bytes), 0; }
int cuCtxPopCurrent(long* context) { return contextDepth--, *context = 0, 0; }

int cuModuleLoadData(const char** module, const char* image) {
    *module = image;
    std::puts("load");
    return contextDepth != 1                   ? INVALID_CONTEXT
           : std::strncmp(image + 1, "ELF", 3) ? INVALID_IMAGE
                                               : 0;
}

int cuModuleGetFunction(char** function, void*, const char* name) {
    return *function = strdup(name), 0;
}

int cuLaunchKernel(const char* function, int blockCount, int, int, int threadCount, int, int,
                   int sharedBytes, long stream, unsigned long** arguments) {
    std::printf("%s<%d, %d, %d, %ld>(%lu, %lu)\n", function, blockCount, threadCount, sharedBytes,
                stream, *arguments[0], *arguments[1]);
    return contextDepth == 1 ? 0 : INVALID_CONTEXT;
}
}
