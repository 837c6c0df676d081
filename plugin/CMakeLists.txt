include(EmbedSource)
embed_source("${PROJECT_SOURCE_DIR}/cuda/batch/Kernels.h" BATCH_SOURCE BatchSource.cpp)

add_library(OpenMMDoob SHARED
  BatchSource.cpp
  api/BoundControl.cpp
  api/Control.cpp
  api/DoobIntegrator.cpp
  api/InstanceRegistry.cpp
  api/PathSerialization.cpp
  api/Solute.cpp
  api/SystemCompatibility.cpp
  batch/Batch.cpp
  batch/ContextPool.cpp
  batch/DeviceImage.cpp
  batch/EwaldSum.cpp
  batch/ExpressionCompiler.cpp
  batch/NeighborList.cpp
  batch/ParallelExecutor.cpp
  platforms/reference/PeriodicNeighborList.cpp
  platforms/reference/ReferenceDoobKernel.cpp
  platforms/reference/SymbolRedirection.cpp
  serialization/DoobIntegratorProxy.cpp
  simd/Dispatch.cpp)
target_include_directories(OpenMMDoob PUBLIC api batch simd "${PROJECT_SOURCE_DIR}/cuda")
target_link_libraries(OpenMMDoob PUBLIC OpenMM::OpenMM Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

# Compiles the kernels once per instruction set. simd/Dispatch.cpp selects one at run time.
function(add_kernels isa)
  add_library(kernels_${isa} OBJECT simd/Kernels.cpp)
  target_include_directories(kernels_${isa} PRIVATE "${PROJECT_SOURCE_DIR}/cuda")
  target_compile_definitions(kernels_${isa} PRIVATE DOOB_ISA=${isa})
  target_compile_options(kernels_${isa} PRIVATE
    -fno-math-errno -ffp-contract=fast -fno-strict-aliasing -fvisibility=hidden ${ARGN})
  target_sources(OpenMMDoob PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mfma)
endif()

add_subdirectory(platforms/common)

pybind11_add_module(_native NO_EXTRAS
  bindings/Feedback.cpp
  bindings/Forces.cpp
  bindings/Integrator.cpp
  bindings/Module.cpp
  bindings/Observables.cpp
  bindings/Paths.cpp
  bindings/Systems.cpp)
target_link_libraries(_native PRIVATE OpenMMDoob)
