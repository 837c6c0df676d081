#include "InstanceRegistry.h"

#include <mutex>
#include <unordered_map>

namespace doob {

namespace {

struct Registry {
    std::mutex mutex;
    std::unordered_map<const void*, uint64_t> idByAddress;
    uint64_t lastId = 0;
};

/** It is never destroyed, because instances can outlive static objects at exit. */
Registry& getRegistry() {
    static Registry* registry = new Registry();
    return *registry;
}

}  // namespace

InstanceRegistration::InstanceRegistration(const void* address) : address(address) {
    Registry& registry = getRegistry();
    const std::lock_guard<std::mutex> lock(registry.mutex);
    registry.idByAddress[address] = ++registry.lastId;
}

InstanceRegistration::~InstanceRegistration() {
    Registry& registry = getRegistry();
    const std::lock_guard<std::mutex> lock(registry.mutex);
    registry.idByAddress.erase(address);
}

uint64_t findInstanceId(const void* address) {
    Registry& registry = getRegistry();
    const std::lock_guard<std::mutex> lock(registry.mutex);
    const auto entry = registry.idByAddress.find(address);
    return entry == registry.idByAddress.end() ? 0 : entry->second;
}

}  // namespace doob
