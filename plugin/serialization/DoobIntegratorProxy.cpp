// XML serialization of DoobIntegrator. The XML contains the entire guide, so it needs no model
// file.
#include <memory>

#include "DoobIntegrator.h"
#include "NumberFormat.h"
#include "openmm/serialization/SerializationProxy.h"

using OpenMM::SerializationNode;

namespace doob {

namespace {

constexpr int XML_VERSION = 1;

void serializeFeedback(const FeedbackTables& law, SerializationNode& node) {
    node.setBoolProperty("gaussian", law.gaussian)
        .setIntProperty("dimensions", law.dimensionCount)
        .setIntProperty("block", law.blockSize)
        .setIntProperty("inputs", law.inputCount)
        .setIntProperty("steps", law.stepCount)
        .setDoubleProperty("reach", law.accelerationScale)
        .setStringProperty("knots", formatNumbers(law.knots))
        .setStringProperty("rows", formatNumbers(law.rows))
        .setStringProperty("means", formatNumbers(law.means))
        .setStringProperty("spreads", formatNumbers(law.initialStdDevs));
}

FeedbackTables deserializeFeedback(const SerializationNode& node, const Control& control) {
    return {node.getBoolProperty("gaussian"),
            control.order,
            node.getIntProperty("dimensions"),
            node.getIntProperty("block"),
            node.getIntProperty("inputs"),
            node.getIntProperty("steps"),
            control.duration,
            node.getDoubleProperty("reach"),
            parseNumbers<int>(node.getStringProperty("knots")),
            parseNumbers<float>(node.getStringProperty("rows")),
            parseNumbers<double>(node.getStringProperty("means")),
            parseNumbers<double>(node.getStringProperty("spreads"))};
}

void serializeControl(const Control& control, SerializationNode& node) {
    node.setDoubleProperty("duration", control.duration)
        .setIntProperty("order", control.order)
        .setStringProperty("atoms", formatNumbers(control.guidedAtoms))
        .setStringProperty("groupEnds", formatNumbers(control.groupEnds))
        .setBoolProperty("floating", control.usesAlignment)
        .setStringProperty("ancestors", formatNumbers(control.ancestors))
        .setDoubleProperty("longestLink", control.maxEdgeLength)
        .setStringProperty("ends", control.endpointsJson);
    SerializationNode& solute = node.createChildNode("Solute");
    solute.setStringProperty("bonds", formatNumbers(control.solute.bonds));
    for (const Solute::Atom& atom : control.solute.atoms)
        solute.createChildNode("Atom")
            .setStringProperty("name", atom.name)
            .setStringProperty("element", atom.element)
            .setDoubleProperty("elementMass", atom.elementMass)
            .setDoubleProperty("trainedMass", atom.trainingMass);
    SerializationNode& channels = node.createChildNode("Channels");
    for (const Control::Channel& channel : control.channels) {
        SerializationNode& channelNode = channels.createChildNode("Channel");
        channelNode.setDoubleProperty("weight", channel.weight)
            .setDoubleProperty("solventSpring", channel.solventPositionGain)
            .setStringProperty("schedule", formatNumbers(channel.schedule))
            .setStringProperty("gains", formatNumbers(channel.gains));
        if (control.hasFeedback())
            serializeFeedback(channel.feedback, channelNode.createChildNode("Feedback"));
    }
}

Control deserializeControl(const SerializationNode& node) {
    Control control;
    control.duration = node.getDoubleProperty("duration");
    control.order = node.getIntProperty("order");
    control.guidedAtoms = parseNumbers<int>(node.getStringProperty("atoms"));
    control.groupEnds = parseNumbers<int>(node.getStringProperty("groupEnds"));
    control.usesAlignment = node.getBoolProperty("floating");
    control.ancestors = parseNumbers<int>(node.getStringProperty("ancestors"));
    control.maxEdgeLength = node.getDoubleProperty("longestLink");
    control.endpointsJson = node.getStringProperty("ends");
    const SerializationNode& solute = node.getChildNode("Solute");
    control.solute.bonds = parseNumbers<int>(solute.getStringProperty("bonds"));
    for (const SerializationNode& atom : solute.getChildren())
        control.solute.atoms.push_back(
            {atom.getStringProperty("name"), atom.getStringProperty("element"),
             atom.getDoubleProperty("elementMass"), atom.getDoubleProperty("trainedMass")});
    for (const SerializationNode& channel : node.getChildNode("Channels").getChildren())
        control.channels.push_back(
            {channel.getDoubleProperty("weight"), channel.getDoubleProperty("solventSpring"),
             parseNumbers<double>(channel.getStringProperty("schedule")),
             parseNumbers<double>(channel.getStringProperty("gains")),
             channel.getChildren().empty()
                 ? FeedbackTables{}
                 : deserializeFeedback(channel.getChildNode("Feedback"), control)});
    return control;
}

class DoobIntegratorProxy : public OpenMM::SerializationProxy {
public:
    DoobIntegratorProxy() : SerializationProxy("DoobIntegrator") {}

    void serialize(const void* object, SerializationNode& node) const override {
        const auto& integrator = *static_cast<const DoobIntegrator*>(object);
        node.setIntProperty("version", XML_VERSION)
            .setDoubleProperty("stepSize", integrator.getStepSize())
            .setDoubleProperty("constraintTolerance", integrator.getConstraintTolerance())
            .setIntProperty("integrationForceGroups",
                            integrator.Integrator::getIntegrationForceGroups())
            .setDoubleProperty("temperature", integrator.getTemperature())
            .setDoubleProperty("friction", integrator.getFriction())
            .setIntProperty("randomSeed", integrator.getRandomNumberSeed())
            .setStringProperty("particles", formatNumbers(integrator.getRequestedParticles()))
            .setIntProperty("controlGroup", integrator.getControlSource().forceGroup)
            .setBoolProperty("controlIsGuide", integrator.getControlSource().containsGuide);
        serializeControl(integrator.getControl(), node.createChildNode("Guide"));
    }

    void* deserialize(const SerializationNode& node) const override {
        if (node.getIntProperty("version") != XML_VERSION)
            throw OpenMM::OpenMMException("This DoobIntegrator has XML version " +
                                          node.getStringProperty("version") +
                                          ", which requires a newer release of openmm-doob");
        auto integrator = std::make_unique<DoobIntegrator>(
            deserializeControl(node.getChildNode("Guide")),
            parseNumbers<int>(node.getStringProperty("particles")),
            node.getDoubleProperty("temperature"), node.getDoubleProperty("friction"),
            node.getDoubleProperty("stepSize"));
        integrator->setControlSource(
            {node.getIntProperty("controlGroup"), node.getBoolProperty("controlIsGuide")});
        integrator->setConstraintTolerance(node.getDoubleProperty("constraintTolerance"));
        integrator->setIntegrationForceGroups(node.getIntProperty("integrationForceGroups"));
        integrator->setRandomNumberSeed(node.getIntProperty("randomSeed"));
        return integrator.release();
    }
};

}  // namespace

void registerSerialization() {
    OpenMM::SerializationProxy::registerProxy(typeid(DoobIntegrator), new DoobIntegratorProxy());
}

}  // namespace doob
