#include "Control.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "Errors.h"
#include "NumberFormat.h"
#include "Step.h"

namespace doob {

namespace {

[[noreturn]] void throwInvalidGuide(const std::string& reason) {
    throwError("invalid guide: " + reason);
}

void validateIndices(const std::string& name, const std::vector<int>& indices, size_t count) {
    for (int index : indices)
        if (size_t(index) >= count)
            throwInvalidGuide(name + " contains index " + formatNumber(index) +
                              ", expected an index in [0, " + formatNumber(count) + ")");
}

/** Throws unless `size` is a multiple of `rowSize`, and at least `minRowCount` rows. */
void validateTableSize(const std::string& name, size_t size, size_t rowSize, size_t minRowCount) {
    if (size < minRowCount * rowSize || size % rowSize != 0)
        throwInvalidGuide(name + " has " + formatNumber(size) +
                          " entries, expected a multiple of " + formatNumber(rowSize) +
                          " and at least " + formatNumber(minRowCount * rowSize));
}

void validateFeedbackTables(const Control& control) {
    const FeedbackTables& firstLaw = control.channels[0].feedback;
    for (size_t i = 0; i < control.channels.size(); i++) {
        const FeedbackTables& law = control.channels[i].feedback;
        if (!law.isConsistent(control.guidedAtoms.size()) || law.order != control.order)
            throwInvalidGuide("the feedback tables of channel " + formatNumber(i) +
                              " are inconsistent with " + formatNumber(control.guidedAtoms.size()) +
                              " guided atoms and order " + formatNumber(control.order));
        if (law.knots != firstLaw.knots || law.gaussian != firstLaw.gaussian ||
            law.rows.size() != firstLaw.rows.size() || law.means.size() != firstLaw.means.size())
            throwInvalidGuide("the feedback tables of channels 0 and " + formatNumber(i) +
                              " differ in knots, gaussian, or the size of rows or means");
    }
}

void validateGuideTables(const Control& control) {
    const size_t atomCount = control.guidedAtoms.size();
    const std::vector<int>& groupEnds = control.groupEnds;
    if (groupEnds.empty() || groupEnds.front() <= 0 || groupEnds.back() != int(atomCount) ||
        std::adjacent_find(groupEnds.begin(), groupEnds.end(), std::greater_equal<int>()) !=
            groupEnds.end())
        throwInvalidGuide("groupEnds is [" + formatNumbers(groupEnds) +
                          "], expected increasing positive values that end at " +
                          formatNumber(atomCount));
    validateTableSize("ancestors", control.ancestors.size(), atomCount, 1);
    validateIndices("ancestors", control.ancestors, atomCount);
    const Control::Channel& firstChannel = control.channels[0];
    validateTableSize("schedule", firstChannel.schedule.size(),
                      6 * POLYNOMIAL_COEFFICIENT_COUNT * atomCount, 1);
    validateTableSize("gains", firstChannel.gains.size(), GAIN_COUNT, 2);
    for (size_t i = 1; i < control.channels.size(); i++)
        if (control.channels[i].schedule.size() != firstChannel.schedule.size() ||
            control.channels[i].gains.size() != firstChannel.gains.size())
            throwInvalidGuide("channels 0 and " + formatNumber(i) +
                              " differ in the size of schedule or gains");
}

}  // namespace

void Control::validate() const {
    if (!(duration > 0 && std::isfinite(duration)))
        throwError("duration must be positive and finite, got " + formatNumber(duration) + " ps");
    if (order != 1 && order != 2) throwError("order must be 1 or 2, got " + formatNumber(order));
    if (hasGuide() == channels.empty())
        throwInvalidGuide(formatNumber(guidedAtoms.size()) + " guided atoms and " +
                          formatNumber(channels.size()) +
                          " channels, expected both or neither to be 0");
    validateIndices("atoms", guidedAtoms, solute.atoms.size());
    validateIndices("bonds", solute.bonds, solute.atoms.size());
    std::set<int> uniqueAtoms;
    for (int atom : guidedAtoms)
        if (!uniqueAtoms.insert(atom).second)
            throwInvalidGuide("atoms contains index " + formatNumber(atom) + " more than once");
    for (const Channel& channel : channels)
        if (!(channel.weight >= 0))
            throwInvalidGuide("a channel's weight must be non-negative, got " +
                              formatNumber(channel.weight));
    if (hasFeedback())
        validateFeedbackTables(*this);
    else if (hasGuide())
        validateGuideTables(*this);
}

}  // namespace doob
