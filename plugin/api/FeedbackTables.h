#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "Step.h"

namespace doob {

/** Owns the linear feedback law of one channel. cuda/step/FeedbackTable.h defines the layout. */
struct FeedbackTables {
    /** Whether the law replaces the System's dynamics, rather than adding a control to them. */
    bool gaussian = false;
    int order = 0, dimensionCount = 0, blockSize = 0, inputCount = 0, stepCount = 0;
    double duration = 0, accelerationScale = 0;
    std::vector<int> knots;
    std::vector<float> rows;
    std::vector<double> means;
    /** The standard deviations of the initial state, of shape (order, coordinates). */
    std::vector<double> initialStdDevs;

    int getCoordinateCount() const { return initialStdDevs.size() / order; }
    int getOutputCount() const { return gaussian ? order : 1; }

    /** Whether the table sizes are consistent with each other and with `atomCount`. */
    bool isConsistent(size_t atomCount) const {
        if (order < 1 || order > 2 || dimensionCount < 1 || dimensionCount > 3 || atomCount == 0)
            return false;
        const size_t coordinateCount = atomCount * dimensionCount;
        return initialStdDevs.size() == order * coordinateCount &&
               (blockSize == 1 || size_t(blockSize) == coordinateCount) &&
               (inputCount == order || (gaussian && inputCount == order + 1)) && knots.size() > 1 &&
               knots[0] == 0 && knots.back() == stepCount - 1 && duration > 0 &&
               std::is_sorted(knots.begin(), knots.end(), std::less_equal<int>()) &&
               rows.size() == knots.size() * coordinateCount *
                                  (getOutputCount() * inputCount * blockSize + 1) &&
               !means.empty() &&
               means.size() % (POLYNOMIAL_COEFFICIENT_COUNT * coordinateCount) == 0;
    }

    /** Returns a non-owning view. `convertedMeans` must hold `means` converted to type S. */
    template <class S>
    Feedback<S> getView(const S* convertedMeans) const {
        const int segmentCount =
            means.size() / (POLYNOMIAL_COEFFICIENT_COUNT * getCoordinateCount());
        return {getCoordinateCount(), dimensionCount,    blockSize,    order,         inputCount,
                getOutputCount(),     int(knots.size()), segmentCount, stepCount,     S(duration),
                S(accelerationScale), knots.data(),      rows.data(),  convertedMeans};
    }
};

}  // namespace doob
