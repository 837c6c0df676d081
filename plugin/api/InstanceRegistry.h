// A registry of live DoobIntegrators, which validates a wrapper's raw pointer before it is used.
#pragma once

#include <cstdint>

namespace doob {

/** Registers an address for the lifetime of this object. */
class InstanceRegistration {
public:
    explicit InstanceRegistration(const void* address);
    ~InstanceRegistration();
    InstanceRegistration(const InstanceRegistration&) = delete;
    InstanceRegistration& operator=(const InstanceRegistration&) = delete;

private:
    const void* address;
};

/** The ID of the instance at `address`, or 0 if there is none. IDs are never reused. */
uint64_t findInstanceId(const void* address);

}  // namespace doob
