#include "ParallelExecutor.h"

#include <algorithm>
#include <future>
#include <vector>

namespace doob {

using Clock = std::chrono::steady_clock;

constexpr auto POLL_INTERVAL = std::chrono::milliseconds(100);
/** The minimum work per thread, in microseconds, that amortizes starting it. */
constexpr double MIN_THREAD_MICROSECONDS = 150;
/** The minimum work, in microseconds, in a chunk of tasks. */
constexpr double MIN_CHUNK_MICROSECONDS = 30;

ParallelExecutor::ParallelExecutor(int threadCount, std::function<void()> poll)
    : threadCount_(threadCount), poll_(std::move(poll)), lastPoll_(Clock::now()) {}

bool ParallelExecutor::isCancelled(int worker) {
    if (worker == 0 && Clock::now() - lastPoll_ >= POLL_INTERVAL) {
        lastPoll_ = Clock::now();
        poll_();
    }
    return cancelled_;
}

void ParallelExecutor::run(size_t taskCount, double taskMicroseconds,
                           const std::function<void(size_t, int)>& task) {
    const size_t chunkSize = 1 + size_t(MIN_CHUNK_MICROSECONDS / taskMicroseconds);
    const double usefulThreadCount =
        std::min<double>(taskCount, taskCount * taskMicroseconds / MIN_THREAD_MICROSECONDS);
    const int workerCount = int(std::clamp<double>(usefulThreadCount, 1, threadCount_));
    std::atomic<size_t> nextTask{0};
    auto runWorker = [&](int worker) {
        try {
            for (size_t first;
                 (first = nextTask.fetch_add(chunkSize)) < taskCount && !isCancelled(worker);)
                for (size_t i = first; i < std::min(first + chunkSize, taskCount); i++)
                    task(i, worker);
        } catch (...) {
            cancelled_ = true;
            throw;
        }
    };
    std::vector<std::future<void>> futures;  // each destructor joins its thread
    try {
        for (int worker = 1; worker < workerCount; worker++)
            futures.push_back(std::async(std::launch::async, runWorker, worker));
        runWorker(0);
        for (auto& future : futures) {
            while (future.wait_for(POLL_INTERVAL) != std::future_status::ready) isCancelled(0);
            future.get();
        }
    } catch (...) {
        cancelled_ = true;
        throw;
    }
}

}  // namespace doob
