embed_source("${PROJECT_SOURCE_DIR}/cuda/integrator/Kernels.h" KERNEL_SOURCE KernelSource.cpp)

add_library(common_kernel OBJECT
  CommonDoobKernel.cpp DeviceFeedback.cpp DeviceGuide.cpp KernelSource.cpp)
target_link_libraries(common_kernel PUBLIC OpenMMDoob)

# Each OpenMM device platform has its own copy of the common compute layer, so each needs a separate
# plugin library. The plugin links against an empty stub library, which is not installed. The build
# thus needs neither the platform nor its vendor's SDK. At run time OpenMM has loaded the platform.
file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
function(add_platform name class)
  string(TOLOWER ${name} header_directory)
  add_library(OpenMM${name} SHARED "${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp")
  add_library(OpenMMDoob${name} MODULE CommonDoobKernelFactory.cpp)
  target_compile_definitions(OpenMMDoob${name} PRIVATE
    DOOB_PLATFORM_NAME="${name}"
    DOOB_PLATFORM_CLASS=${class}
    DOOB_PLATFORM_HEADER="openmm/${header_directory}/${class}.h")
  target_link_options(OpenMMDoob${name} PRIVATE LINKER:--no-as-needed)
  target_link_libraries(OpenMMDoob${name} PRIVATE common_kernel OpenMM${name})
  install(TARGETS OpenMMDoob${name} LIBRARY DESTINATION .)
endfunction()

add_platform(CUDA CudaPlatform)
add_platform(HIP HipPlatform)
add_platform(OpenCL OpenCLPlatform)
