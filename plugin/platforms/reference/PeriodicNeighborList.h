// A replacement for the periodic neighbor list of OpenMM's Reference kernels.
//
// OpenMM::computeNeighborListVoxelHash omits pairs within the cutoff in three cases:
//  - It truncates its search to one box length along y and z, so it visits each layer of voxels
//    in one periodic image only. In a triclinic box under three cutoffs wide, the other image has
//    another lateral offset and can hold neighbors too.
//  - It wraps a voxel index as (x + nx) % nx, which is negative when the offsets of two skewed box
//    vectors add up to more than the box length.
//  - In a box of any shape, a coordinate within rounding error of a face gets a voxel index outside
//    the grid.
// The kernels keep their lists private and rebuild them inside execute(), so neither a subclass
// nor a choice of coordinates can correct them. Their calls are redirected instead.
#pragma once

namespace doob {

/**
 * Redirects the calls of every loaded OpenMM library to a cell list in fractional coordinates.
 * This applies to every Context of the process. Input that OpenMM handles correctly is passed on
 * to it, so those results stay bitwise identical. It can be called repeatedly.
 *
 * @return false if the OpenMM library binds the function internally, which prevents redirection
 */
bool installPeriodicNeighborList();

}  // namespace doob
