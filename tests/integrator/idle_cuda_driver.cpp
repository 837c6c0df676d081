// A stub of libcuda.so.1 that stores memory and PTX but executes no kernel. It lets OpenMM's CUDA
// platform compile kernels with NVRTC and issue a step's driver calls on a machine without a GPU.
// It prints each kernel launch and each call that would block the host until the device finishes.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

namespace {

constexpr int SUCCESS = 0, FILE_NOT_FOUND = 301, NOT_FOUND = 500;

int logCall(const char* event, const char* name) {
    std::printf("%s %s\n", event, name);
    return std::fflush(stdout);
}

int copyBytes(void* destination, const void* source, size_t byteCount) {
    std::memcpy(destination, source, byteCount);
    return SUCCESS;
}

template <class T>
int setOutput(T* output, T value) {
    *output = value;
    return SUCCESS;
}

}  // namespace

#define DEFINE_NO_OP(name) \
    int name() { return SUCCESS; }
#define DEFINE_BLOCKING_CALL(name) \
    int name() { return logCall("wait", #name); }

extern "C" {

// clang-format off
DEFINE_NO_OP(cuInit) DEFINE_NO_OP(cuProfilerStop) DEFINE_NO_OP(cuDeviceCanAccessPeer) DEFINE_NO_OP(cuCtxEnablePeerAccess)
DEFINE_NO_OP(cuCtxDestroy_v2) DEFINE_NO_OP(cuCtxSetCacheConfig)
DEFINE_NO_OP(cuCtxPushCurrent_v2) DEFINE_NO_OP(cuCtxSetCurrent)
DEFINE_NO_OP(cuEventCreate) DEFINE_NO_OP(cuEventDestroy_v2) DEFINE_NO_OP(cuEventRecord)
DEFINE_NO_OP(cuStreamCreate) DEFINE_NO_OP(cuStreamDestroy_v2) DEFINE_NO_OP(cuStreamWaitEvent)
DEFINE_NO_OP(cuMemFree_v2) DEFINE_NO_OP(cuMemFreeHost)
DEFINE_BLOCKING_CALL(cuCtxSynchronize) DEFINE_BLOCKING_CALL(cuEventSynchronize) DEFINE_BLOCKING_CALL(cuStreamSynchronize)

int cuDriverGetVersion(int* version) { return setOutput(version, 13000); }
// clang-format on
int cuCtxCreate_v2(const void** context) { return setOutput<const void*>(context, &SUCCESS); }
int cuCtxCreate_v4(const void** context) { return cuCtxCreate_v2(context); }
int cuCtxPopCurrent_v2(const void** context) { return cuCtxCreate_v2(context); }
int cuGetExportTable() { return NOT_FOUND; }  // called by NVRTC
int cuDeviceGetCount(int* count) { return setOutput(count, 1); }
int cuDeviceGet(int* device, int index) { return setOutput(device, index); }
int cuDeviceGetName(char* name, int, int) { return copyBytes(name, "idle", 5); }
int cuGetErrorName(int, const char** name) { return setOutput(name, "error in the idle driver"); }
int cuFuncGetAttribute(int* value, int, void*) { return setOutput(value, 1024); }

int cuDeviceGetAttribute(int* value, int attribute, int) {
    enum { SHARED_MEMORY = 8, MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76 };
    switch (attribute) {
        case SHARED_MEMORY:
            return setOutput(value, 48 * 1024);
        case MULTIPROCESSORS:
            return setOutput(value, 8);
        case MAJOR:
            return setOutput(value, 9);
        case MINOR:
            return setOutput(value, 0);
        default:
            return setOutput(value, 1024);
    }
}

int cuMemAlloc_v2(void** memory, size_t byteCount) {
    return setOutput(memory, std::calloc(byteCount, 1));
}
int cuMemHostAlloc(void** memory, size_t byteCount, unsigned) {
    return cuMemAlloc_v2(memory, byteCount);
}
int cuMemHostGetDevicePointer_v2(void** device, void* host, unsigned) {
    return setOutput(device, host);
}
int cuMemcpyAsync(void* destination, void* source, size_t byteCount) {
    return copyBytes(destination, source, byteCount);
}
int cuMemcpyDtoDAsync_v2(void* destination, void* source, size_t byteCount) {
    return copyBytes(destination, source, byteCount);
}
int cuMemcpyHtoDAsync_v2(void* destination, void* source, size_t byteCount) {
    return copyBytes(destination, source, byteCount);
}
int cuMemcpyDtoHAsync_v2(void* destination, void* source, size_t byteCount) {
    return copyBytes(destination, source, byteCount);
}
int cuMemcpyHtoD_v2(void* destination, void* source, size_t byteCount) {
    return logCall("wait", "upload"), copyBytes(destination, source, byteCount);
}
int cuMemcpyDtoH_v2(void* destination, void* source, size_t byteCount) {
    return logCall("wait", "download"), copyBytes(destination, source, byteCount);
}

int cuModuleLoadDataEx(std::string** module, const char* ptx) {
    return setOutput(module, new std::string(ptx));
}

int cuModuleLoad(std::string** module, const char* path) {
    std::ifstream file(path);
    if (!file) return FILE_NOT_FOUND;
    return setOutput(module, new std::string(std::istreambuf_iterator<char>(file), {}));
}

int cuModuleGetFunction(char** function, std::string* module, const char* name) {
    if (module->find(".entry " + std::string(name) + "(") == std::string::npos) return NOT_FOUND;
    return setOutput(function, strdup(name));
}

int cuLaunchKernel(const char* function) { return logCall("launch", function); }
}
