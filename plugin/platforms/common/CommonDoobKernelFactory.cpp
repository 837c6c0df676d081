// Compiled once for each of CUDA, OpenCL and HIP, and loaded as an OpenMM plugin.
#include DOOB_PLATFORM_HEADER

#include "CommonDoobKernel.h"
#include "openmm/KernelFactory.h"

namespace doob {

namespace {

class CommonDoobKernelFactory : public OpenMM::KernelFactory {
public:
    OpenMM::KernelImpl* createKernelImpl(std::string name, const OpenMM::Platform& platform,
                                         OpenMM::ContextImpl& context) const override {
        auto* data =
            static_cast<OpenMM::DOOB_PLATFORM_CLASS::PlatformData*>(context.getPlatformData());
        // The header of the platform's context class requires the vendor's SDK. The only base class
        // of that context is ComputeContext, so both have the same address.
        return new CommonDoobKernel(name, platform,
                                    *reinterpret_cast<OpenMM::ComputeContext*>(data->contexts[0]));
    }
};

}  // namespace

}  // namespace doob

extern "C" __attribute__((visibility("default"))) void registerKernelFactories() {
    OpenMM::Platform::getPlatformByName(DOOB_PLATFORM_NAME)
        .registerKernelFactory(doob::IntegrateDoobStepKernel::Name(),
                               new doob::CommonDoobKernelFactory());
}
