#pragma once

#include <string>

#include "openmm/OpenMMException.h"

namespace doob {

[[noreturn]] inline void throwError(const std::string& message) {
    throw OpenMM::OpenMMException("DoobIntegrator: " + message);
}

inline void require(bool condition, const char* message) {
    if (!condition) throwError(message);
}

}  // namespace doob
