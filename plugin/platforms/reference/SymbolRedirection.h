// Redirects calls to a function that OpenMM exports, through the ELF global offset tables.
#pragma once

namespace doob {

/**
 * Makes the loaded OpenMM libraries and plugins call `replacement` instead of `original`.
 * The library that defines `replacement` is skipped, so it can still call `original`.
 *
 * @return whether the library that defines `original` now calls `replacement`
 */
bool redirectOpenMMFunction(void* original, void* replacement);

}  // namespace doob
