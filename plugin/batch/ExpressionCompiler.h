// Compiles an OpenMM expression to the instructions of cuda/Expression.h.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "Expression.h"

namespace doob {

/**
 * Returns a program whose results are the expression's value and then its derivative with respect
 * to each variable, or an empty program if it needs more than MAX_REGISTERS registers. Throws
 * OpenMMException if `text` cannot be parsed.
 */
std::vector<Instruction<double>> compileExpression(const std::string& text,
                                                   const std::vector<std::string>& variables,
                                                   const std::vector<std::string>& parameters,
                                                   const std::map<std::string, double>& constants);

}  // namespace doob
