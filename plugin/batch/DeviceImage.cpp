#include "DeviceImage.h"

#include <cstring>
#include <vector>

namespace doob {

namespace {

class ImageBuilder {
public:
    ImageBuilder(size_t headerBytes, uintptr_t baseAddress)
        : bytes(headerBytes, 0), baseAddress(baseAddress) {}

    /** Appends a table to the image, and sets `rows` to the device address of the copy. */
    template <class Row>
    void relocate(const Row*& rows, size_t count) {
        bytes.resize((bytes.size() + 127) / 128 * 128);
        const uintptr_t address = baseAddress + bytes.size();
        bytes.append(reinterpret_cast<const char*>(rows), count * sizeof(Row));
        rows = reinterpret_cast<const Row*>(address);
    }
    template <class Row>
    void relocate(Span<Row>& span) {
        relocate(span.data, span.size);
    }

    /** Relocates a Potential's tables, and appends and returns its gather tables. */
    template <class S>
    GatherTables addPotential(Potential<S>& p) {
        std::vector<std::vector<int>> slotsByAtom(p.atomCount);
        std::vector<int> slots, slotEnds;
        int slot = 0;
        p.forEachTermTable([&](auto rows) {
            for (const auto& row : rows)
                for (int n = 0; n < rows.data->ARITY; n++)
                    slotsByAtom[getAtomIndex(row, n)].push_back(slot++);
        });
        for (const auto& atomSlots : slotsByAtom) {
            slots.insert(slots.end(), atomSlots.begin(), atomSlots.end());
            slotEnds.push_back(slots.size());
        }
        std::vector<unsigned> pairMasks(
            p.pairRanges.size ? size_t(p.atomCount + 31) / 32 * p.atomCount : 0);
        for (const PairRange& range : p.pairRanges)
            for (int j = range.begin; j < range.end; j++) {
                pairMasks[j / 32 * p.atomCount + range.i] |= 1u << j % 32;
                pairMasks[range.i / 32 * p.atomCount + j] |= 1u << range.i % 32;
            }
        p.forEachTable([&](const char*, auto& span) { relocate(span); });
        return {appendTable(slots), appendTable(slotEnds), appendTable(pairMasks)};
    }

    template <class Layout>
    std::string build(const Layout& layout) {
        std::memcpy(bytes.data(), &layout, sizeof(layout));
        return std::move(bytes);
    }

private:
    template <class Row>
    Span<Row> appendTable(const std::vector<Row>& rows) {
        Span<Row> span{rows.data(), int(rows.size())};
        relocate(span);
        return span;
    }

    std::string bytes;
    const uintptr_t baseAddress;
};

}  // namespace

template <class S>
std::string createForcesImage(const Potential<S>& potential, uintptr_t baseAddress) {
    ForcesLayout<S> layout{potential, {}};
    ImageBuilder builder(sizeof(layout), baseAddress);
    layout.gatherTables = builder.addPotential(layout.potential);
    return builder.build(layout);
}

std::string createPathsImage(const Dynamics& dynamics, uintptr_t baseAddress) {
    PathsLayout layout{dynamics, {}, {}};
    ImageBuilder builder(sizeof(layout), baseAddress);
    Dynamics& d = layout.dynamics;
    layout.gatherTables = builder.addPotential(d.potential);
    builder.relocate(d.masses), builder.relocate(d.thermostats), builder.relocate(d.constraints);
    builder.relocate(d.clusterEnds), builder.relocate(d.guidedAtoms),
        builder.relocate(d.initialStdDevs);
    d.observables.forEachTable([&](const char*, auto& span) { builder.relocate(span); });
    Guide<float>& guide = d.guide;
    builder.relocate(guide.groupEnds, guide.groupCount),
        builder.relocate(guide.masses, guide.atomCount);
    builder.relocate(guide.schedule, size_t(guide.segmentCount) * POLYNOMIAL_COEFFICIENT_COUNT * 6 *
                                         guide.atomCount);
    Feedback<float>& law = d.feedback;
    const size_t rowLength =
        size_t(law.coordinateCount) * (law.outputCount * law.inputCount * law.blockSize + 1);
    builder.relocate(law.knots, law.knotCount),
        builder.relocate(law.rows, rowLength * law.knotCount);
    builder.relocate(law.means,
                     size_t(law.segmentCount) * POLYNOMIAL_COEFFICIENT_COUNT * law.coordinateCount);
    return builder.build(layout);
}

template <class S>
KernelRequirements computeKernelRequirements(const Potential<S>& potential) {
    unsigned termMask = 0, tableIndex = 0;
    for (const auto& solventParameters : potential.solvent)
        termMask = IMPLICIT_SOLVENT_TERM | (solventParameters.kappa != 0 ? SALT_TERM : 0);
    size_t slotCount = 0;
    potential.forEachTermTable([&](auto rows) {
        termMask |= (rows.size > 0) << tableIndex++;
        slotCount += size_t(rows.size) * rows.data->ARITY;
    });
    return {termMask, 10 * size_t(potential.atomCount) + 64,
            getScratchElementCount(potential.atomCount), 3 * slotCount};
}

template std::string createForcesImage(const Potential<float>&, uintptr_t);
template std::string createForcesImage(const Potential<double>&, uintptr_t);
template KernelRequirements computeKernelRequirements(const Potential<float>&);
template KernelRequirements computeKernelRequirements(const Potential<double>&);

}  // namespace doob
