// An interpreter for OpenMM energy expressions: a register machine, generic in the number type.
#pragma once

#include "Vec.h"

namespace doob {

enum class Opcode : int {
    CONSTANT,
    PARAMETER,  ///< the term's parameter at index `a`
    RESULT,     ///< stores register `a` in results[destination]
    ADD,
    SUBTRACT,
    MULTIPLY,
    MULTIPLY_CONSTANT,  ///< a × constant
    ADD_CONSTANT,       ///< a + constant
    RECIPROCAL,
    SELECT_LESS,  ///< a < b ? c : d
    SQRT,
    EXP,
    LOG,
    POWER,
    SIN,
    COS,
    ATAN2,
    SINH,
    TANH,
    ERF,
    ERFC,
    FLOOR
};

/** `destination` and the operands `a` to `d` are register indices. */
template <class S>
struct Instruction {
    int opcode, destination, a, b, c, d;
    S constant;
};

constexpr int MAX_REGISTERS = 128;

/** Executes `program`. The first registers of `r` must hold the variables. */
template <class T, class S>
DOOB_INLINE void runProgram(Span<Instruction<S>> program, const S* parameters, T* r, T* results) {
    for (const auto& op : program) {
        switch (Opcode(op.opcode)) {
            case Opcode::CONSTANT:
                r[op.destination] = T(op.constant);
                break;
            case Opcode::PARAMETER:
                r[op.destination] = T(parameters[op.a]);
                break;
            case Opcode::RESULT:
                results[op.destination] = r[op.a];
                break;
            case Opcode::ADD:
                r[op.destination] = r[op.a] + r[op.b];
                break;
            case Opcode::SUBTRACT:
                r[op.destination] = r[op.a] - r[op.b];
                break;
            case Opcode::MULTIPLY:
                r[op.destination] = r[op.a] * r[op.b];
                break;
            case Opcode::MULTIPLY_CONSTANT:
                r[op.destination] = r[op.a] * op.constant;
                break;
            case Opcode::ADD_CONSTANT:
                r[op.destination] = r[op.a] + op.constant;
                break;
            case Opcode::RECIPROCAL:
                r[op.destination] = 1.0 / r[op.a];
                break;
            case Opcode::SELECT_LESS:
                r[op.destination] = select(r[op.a] < r[op.b], r[op.c], r[op.d]);
                break;
            case Opcode::SQRT:
                r[op.destination] = sqrt(r[op.a]);
                break;
            case Opcode::EXP:
                r[op.destination] = expFullRange(r[op.a]);
                break;
            case Opcode::LOG:
                r[op.destination] = logFullRange(r[op.a]);
                break;
            case Opcode::POWER:
                r[op.destination] = pow(r[op.a], r[op.b]);
                break;
            case Opcode::SIN:
                r[op.destination] = sin(r[op.a]);
                break;
            case Opcode::COS:
                r[op.destination] = cos(r[op.a]);
                break;
            case Opcode::ATAN2:
                r[op.destination] = atan2(r[op.a], r[op.b]);
                break;
            case Opcode::SINH:
                r[op.destination] = sinh(r[op.a]);
                break;
            case Opcode::TANH:
                r[op.destination] = tanh(r[op.a]);
                break;
            case Opcode::ERF:
                r[op.destination] = erf(r[op.a]);
                break;
            case Opcode::ERFC:
                r[op.destination] = erfc(r[op.a]);
                break;
            case Opcode::FLOOR:
                r[op.destination] = floor(r[op.a]);
                break;
        }
    }
}

}  // namespace doob
