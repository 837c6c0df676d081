// Runs independent tasks on multiple threads, with cancellation.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>

namespace doob {

/** The threads of one call. All are joined before it returns, so fork and exit are safe. */
class ParallelExecutor {
public:
    /** `poll` runs on the calling thread every 100 ms, and throws to cancel the call. */
    ParallelExecutor(int threadCount, std::function<void()> poll);

    int getThreadCount() const { return threadCount_; }

    /**
     * Runs task(index, worker) for every index below `taskCount`, and rethrows the first exception.
     * `taskMicroseconds` is the estimated cost of a task; small workloads use fewer threads.
     */
    void run(size_t taskCount, double taskMicroseconds,
             const std::function<void(size_t, int)>& task);

    /** Long tasks must call this periodically, and return if it is true. */
    bool isCancelled(int worker);

private:
    int threadCount_;
    std::function<void()> poll_;
    std::chrono::steady_clock::time_point lastPoll_;
    std::atomic<bool> cancelled_{false};
};

}  // namespace doob
