// Memory images for the kernels of cuda/batch/: a layout struct, followed by the tables that it
// points to.
#pragma once

#include <cstdint>
#include <string>

#include "batch/Layout.h"

namespace doob {

/** The source of cuda/batch/Kernels.h, with its includes expanded. */
extern const char* const BATCH_SOURCE;

/**
 * The image's pointers are valid once it is copied to `baseAddress`. Its size is independent of
 * that address.
 */
template <class S>
std::string createForcesImage(const Potential<S>& potential, uintptr_t baseAddress);
/** Its layout has no buffers. A launch takes a copy of the layout in which they are set. */
std::string createPathsImage(const Dynamics& dynamics, uintptr_t baseAddress);

/** Compilation and launch parameters of a kernel. Scratch sizes are in elements, not bytes. */
struct KernelRequirements {
    unsigned termMask;
    size_t forceScratchSize, pathScratchSize;  ///< per-atom arrays of each kernel type
    size_t slotScratchSize;
};

template <class S>
KernelRequirements computeKernelRequirements(const Potential<S>& potential);

}  // namespace doob
