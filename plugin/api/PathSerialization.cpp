// Serialization of the active path in States and checkpoints.
#include <istream>
#include <ostream>

#include "DoobIntegrator.h"
#include "Errors.h"
#include "NumberFormat.h"

namespace doob {

constexpr int STATE_VERSION = 1;

// A State omits the random stream, so simulations from one State with different seeds diverge.
void DoobIntegrator::serializeParameters(OpenMM::SerializationNode& node) const {
    const PathStatistics statistics = getPathStatistics();
    node.setIntProperty("version", STATE_VERSION);
    node.setIntProperty("channel", path.channel);
    node.setStringProperty("progress", formatNumbers<double>({path.time, statistics.logWeight,
                                                              statistics.controlCost}));
    node.setStringProperty("atoms", formatNumbers(path.permutedAtoms));
}

void DoobIntegrator::deserializeParameters(const OpenMM::SerializationNode& node) {
    if (!node.hasProperty("progress")) {  // a State of another integrator has no active path
        setPathState({});
        return;
    }
    const auto values = parseNumbers<double>(node.getStringProperty("progress"));
    if (node.getIntProperty("version") != STATE_VERSION)
        throwError("the saved path has version " + node.getStringProperty("version") +
                   ", expected " + formatNumber(STATE_VERSION) +
                   ": it is corrupt or from a newer release");
    if (values.size() != 3)
        throwError("the saved path is corrupt: 'progress' has " + formatNumber(values.size()) +
                   " values, expected 3");
    setPathState({node.getIntProperty("channel"),
                  values[0],
                  {values[1], values[2]},
                  parseNumbers<int>(node.getStringProperty("atoms"))});
}

void DoobIntegrator::createCheckpoint(std::ostream& stream) const {
    OpenMM::SerializationNode node;
    serializeParameters(node);
    node.setStringProperty("noise", formatNumbers<uint64_t>({noise.seed, noise.stepIndex}));
    stream << "DoobIntegrator\n";
    for (const auto& [name, value] : node.getProperties()) stream << name << '=' << value << '\n';
    stream << '\n';
}

void DoobIntegrator::loadCheckpoint(std::istream& stream) {
    OpenMM::SerializationNode node;
    std::string line;
    require(std::getline(stream, line) && line == "DoobIntegrator",
            "this checkpoint was made with another integrator; transfer a State instead");
    while (std::getline(stream, line) && !line.empty())
        node.setStringProperty(line.substr(0, line.find('=')), line.substr(line.find('=') + 1));
    const auto randomState = parseNumbers<uint64_t>(node.getStringProperty("noise", ""));
    require(bool(stream), "the checkpoint is truncated");
    if (randomState.size() != 2)
        throwError("the checkpoint is corrupt: 'noise' has " + formatNumber(randomState.size()) +
                   " values, expected 2");
    deserializeParameters(node);
    noise = {randomState[0], randomState[1]};
}

}  // namespace doob
