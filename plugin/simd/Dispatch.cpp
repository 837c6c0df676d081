#include <cstdlib>
#include <string>
#include <vector>

#include "Kernels.h"
#include "openmm/OpenMMException.h"

namespace doob {

namespace baseline {
extern const Kernels KERNELS;
}
namespace avx2 {
extern const Kernels KERNELS;
}
namespace avx512 {
extern const Kernels KERNELS;
}

static const Kernels& selectKernels() {
    std::vector<const Kernels*> supported{&baseline::KERNELS};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        supported.push_back(&avx2::KERNELS);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
        supported.push_back(&avx512::KERNELS);
#endif
    const char* requested = std::getenv("OPENMM_DOOB_SIMD");
    if (requested == nullptr || *requested == '\0') return *supported.back();
    std::string names;
    for (const Kernels* kernels : supported) {
        if (std::string(requested) == kernels->name) return *kernels;
        names += std::string(" ") + kernels->name;
    }
    throw OpenMM::OpenMMException(std::string("OPENMM_DOOB_SIMD is '") + requested +
                                  "', but this processor supports only:" + names);
}

const Kernels& getKernels() {
    static const Kernels& selected = selectKernels();
    return selected;
}

}  // namespace doob
