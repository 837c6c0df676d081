#include "ExpressionCompiler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <tuple>

#include "lepton/Exception.h"
#include "lepton/Operation.h"
#include "lepton/ParsedExpression.h"
#include "lepton/Parser.h"
#include "openmm/OpenMMException.h"

using Lepton::Operation;

namespace doob {

namespace {

constexpr int NONE = -1;
/** Integer powers up to this exponent are expanded into multiplications. */
constexpr double MAX_EXPANDED_EXPONENT = 1024;

/** Uses value numbering, so that an energy and its derivatives share common subexpressions. */
class ExpressionCompiler {
public:
    ExpressionCompiler(const std::vector<std::string>& variables,
                       const std::vector<std::string>& parameters)
        : variables(variables), parameters(parameters), values(variables.size()) {}

    void addResult(const Lepton::ParsedExpression& expression) {
        const int value = translateNode(expression.optimize().getRootNode());
        values.push_back({Opcode::RESULT, {value, NONE, NONE, NONE}, double(resultCount++)});
    }

    /** Returns the program, with each value in a register that is freed after its last use. */
    std::vector<Instruction<double>> allocateRegisters() const {
        std::vector<int> lastUse(values.size(), NONE), registers(values.size()), freeRegisters;
        for (int i = values.size() - 1; i >= 0; i--)
            if (values[i].opcode == Opcode::RESULT || lastUse[i] != NONE)
                for (int operand : values[i].operands)
                    if (operand != NONE) lastUse[operand] = std::max(lastUse[operand], i);
        int registerCount = 0;
        while (registerCount < int(variables.size()))
            registers[registerCount] = registerCount, registerCount++;
        std::vector<Instruction<double>> program;
        for (int i = registerCount; i < int(values.size()); i++) {
            auto [opcode, operands, constant] = values[i];
            if (opcode != Opcode::RESULT && lastUse[i] == NONE) continue;
            for (int& operand : operands) {
                if (operand != NONE && lastUse[operand] == i) {
                    freeRegisters.push_back(registers[operand]);
                    lastUse[operand] = NONE;
                }
                operand = operand == NONE ? 0 : registers[operand];
            }
            if (opcode == Opcode::PARAMETER) operands[0] = constant;
            if (opcode == Opcode::RESULT) {
                registers[i] = constant;
            } else {
                if (freeRegisters.empty()) freeRegisters.push_back(registerCount++);
                registers[i] = freeRegisters.back();
                freeRegisters.pop_back();
            }
            const auto [a, b, c, d] = operands;
            program.push_back({int(opcode), registers[i], a, b, c, d, constant});
        }
        if (registerCount > MAX_REGISTERS) program.clear();
        return program;
    }

private:
    struct Value {
        Opcode opcode = Opcode::CONSTANT;
        std::array<int, 4> operands{NONE, NONE, NONE, NONE};
        double constant = 0;
    };

    int internValue(const Value& value) {
        uint64_t bits;
        std::memcpy(&bits, &value.constant, sizeof(bits));
        const auto [iterator, isNew] =
            valueNumbers.try_emplace({value.opcode, value.operands, bits}, values.size());
        if (isNew) values.push_back(value);
        return iterator->second;
    }

    int emit(Opcode opcode, int a, int b = NONE, int c = NONE, int d = NONE) {
        return internValue({opcode, {a, b, c, d}, 0});
    }
    int emitWithConstant(Opcode opcode, int a, double constant) {
        return internValue({opcode, {a, NONE, NONE, NONE}, constant});
    }
    int emitConstant(double constant) { return emitWithConstant(Opcode::CONSTANT, NONE, constant); }
    int emitProduct(int a, int b) { return emit(Opcode::MULTIPLY, std::min(a, b), std::max(a, b)); }
    int emitReciprocal(int a) { return emit(Opcode::RECIPROCAL, a); }
    int emitNegation(int a) { return emitWithConstant(Opcode::MULTIPLY_CONSTANT, a, -1); }
    int emitAbs(int a) { return emit(Opcode::SELECT_LESS, a, emitConstant(0), emitNegation(a), a); }
    int emitSelect(int a, int b, int c) {
        return emit(Opcode::SELECT_LESS, emitConstant(0), emitAbs(a), b, c);
    }
    /** √(1 - a²) */
    int emitSqrtOneMinusSquare(int a) {
        return emit(Opcode::SQRT,
                    emitWithConstant(
                        Opcode::ADD_CONSTANT,
                        emitWithConstant(Opcode::MULTIPLY_CONSTANT, emitProduct(a, a), -1), 1));
    }

    int emitPower(int a, double n) {
        if (n != std::floor(n) || std::abs(n) > MAX_EXPANDED_EXPONENT)
            return emit(Opcode::POWER, a, emitConstant(n));
        if (n <= 1) return n < 0 ? emitReciprocal(emitPower(a, -n)) : n == 0 ? emitConstant(1) : a;
        const int halfPower = emitPower(a, std::floor(n / 2)),
                  square = emitProduct(halfPower, halfPower);
        return int(n) % 2 ? emitProduct(square, a) : square;
    }

    int resolveName(const std::string& name) {
        const auto variable = std::find(variables.begin(), variables.end(), name);
        if (variable != variables.end()) return variable - variables.begin();
        const auto parameter = std::find(parameters.begin(), parameters.end(), name);
        if (parameter == parameters.end()) throw Lepton::Exception("unknown variable " + name);
        return emitWithConstant(Opcode::PARAMETER, NONE, parameter - parameters.begin());
    }

    template <class OperationType>
    static double getConstant(const Operation& operation) {
        return static_cast<const OperationType&>(operation).getValue();
    }

    int translateNode(const Lepton::ExpressionTreeNode& node) {
        std::array<int, 3> operands{};
        for (size_t i = 0; i < node.getChildren().size(); i++)
            operands.at(i) = translateNode(node.getChildren()[i]);
        const auto [a, b, c] = operands;
        const Operation& op = node.getOperation();
        switch (op.getId()) {
            case Operation::CONSTANT:
                return emitConstant(getConstant<Operation::Constant>(op));
            case Operation::VARIABLE:
                return resolveName(op.getName());
            case Operation::ADD:
                return emit(Opcode::ADD, std::min(a, b), std::max(a, b));
            case Operation::SUBTRACT:
                return emit(Opcode::SUBTRACT, a, b);
            case Operation::MULTIPLY:
                return emitProduct(a, b);
            case Operation::DIVIDE:
                return emitProduct(a, emitReciprocal(b));
            case Operation::POWER:
                return emit(Opcode::POWER, a, b);
            case Operation::NEGATE:
                return emitNegation(a);
            case Operation::SQRT:
                return emit(Opcode::SQRT, a);
            case Operation::EXP:
                return emit(Opcode::EXP, a);
            case Operation::LOG:
                return emit(Opcode::LOG, a);
            case Operation::SIN:
                return emit(Opcode::SIN, a);
            case Operation::COS:
                return emit(Opcode::COS, a);
            case Operation::SEC:
                return emitReciprocal(emit(Opcode::COS, a));
            case Operation::CSC:
                return emitReciprocal(emit(Opcode::SIN, a));
            case Operation::TAN:
                return emitProduct(emit(Opcode::SIN, a), emitReciprocal(emit(Opcode::COS, a)));
            case Operation::COT:
                return emitProduct(emit(Opcode::COS, a), emitReciprocal(emit(Opcode::SIN, a)));
            case Operation::ASIN:
                return emit(Opcode::ATAN2, a, emitSqrtOneMinusSquare(a));
            case Operation::ACOS:
                return emit(Opcode::ATAN2, emitSqrtOneMinusSquare(a), a);
            case Operation::ATAN:
                return emit(Opcode::ATAN2, a, emitConstant(1));
            case Operation::ATAN2:
                return emit(Opcode::ATAN2, a, b);
            case Operation::SINH:
                return emit(Opcode::SINH, a);
            case Operation::COSH:
                return emitWithConstant(
                    Opcode::MULTIPLY_CONSTANT,
                    emit(Opcode::ADD, emit(Opcode::EXP, a), emitReciprocal(emit(Opcode::EXP, a))),
                    0.5);
            case Operation::TANH:
                return emit(Opcode::TANH, a);
            case Operation::ERF:
                return emit(Opcode::ERF, a);
            case Operation::ERFC:
                return emit(Opcode::ERFC, a);
            case Operation::STEP:
                return emit(Opcode::SELECT_LESS, a, emitConstant(0), emitConstant(0),
                            emitConstant(1));
            case Operation::DELTA:
                return emitSelect(a, emitConstant(0), emitConstant(1));
            case Operation::SQUARE:
                return emitPower(a, 2);
            case Operation::CUBE:
                return emitPower(a, 3);
            case Operation::RECIPROCAL:
                return emitReciprocal(a);
            case Operation::MIN:
                return emit(Opcode::SELECT_LESS, b, a, b, a);
            case Operation::MAX:
                return emit(Opcode::SELECT_LESS, a, b, b, a);
            case Operation::ABS:
                return emitAbs(a);
            case Operation::FLOOR:
                return emit(Opcode::FLOOR, a);
            case Operation::CEIL:
                return emitNegation(emit(Opcode::FLOOR, emitNegation(a)));
            case Operation::SELECT:
                return emitSelect(a, b, c);
            case Operation::ADD_CONSTANT:
                return emitWithConstant(Opcode::ADD_CONSTANT, a,
                                        getConstant<Operation::AddConstant>(op));
            case Operation::MULTIPLY_CONSTANT:
                return emitWithConstant(Opcode::MULTIPLY_CONSTANT, a,
                                        getConstant<Operation::MultiplyConstant>(op));
            case Operation::POWER_CONSTANT:
                return emitPower(a, getConstant<Operation::PowerConstant>(op));
            default:
                throw Lepton::Exception("unknown function " + op.getName());
        }
    }

    const std::vector<std::string>&variables, &parameters;
    std::vector<Value> values;  ///< the variables come first
    std::map<std::tuple<Opcode, std::array<int, 4>, uint64_t>, int> valueNumbers;
    int resultCount = 0;
};

}  // namespace

std::vector<Instruction<double>> compileExpression(const std::string& text,
                                                   const std::vector<std::string>& variables,
                                                   const std::vector<std::string>& parameters,
                                                   const std::map<std::string, double>& constants) {
    try {
        const Lepton::ParsedExpression energy = Lepton::Parser::parse(text).optimize(constants);
        ExpressionCompiler compiler(variables, parameters);
        compiler.addResult(energy);
        for (const std::string& name : variables) compiler.addResult(energy.differentiate(name));
        return compiler.allocateRegisters();
    } catch (const Lepton::Exception& error) {
        throw OpenMM::OpenMMException(error.what());
    }
}

}  // namespace doob
