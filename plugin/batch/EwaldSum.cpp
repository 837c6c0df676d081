#include "EwaldSum.h"

#include <algorithm>
#include <cmath>

#include "Kernels.h"

namespace doob {

namespace {

/** The neighbor list skin, in nm. In water, a list stays valid for about ten steps. */
constexpr float SKIN = 0.14;
/** A coordinate above this, in nm, has diverged and cannot be wrapped in single precision. */
constexpr float MAX_COORDINATE = 1e4;

}  // namespace

PeriodicForce::PeriodicForce(const EwaldTables& ewald)
    : ewald(ewald), exclusions(ewald.atoms.size) {
    for (const auto& pair : ewald.exceptions) {
        exclusions.at(pair.i).push_back(pair.j);
        exclusions.at(pair.j).push_back(pair.i);
    }
    const int* meshSize = ewald.settings[0].meshSize;
    for (int axis = 0; axis < 3; axis++) mesh.paddedSize[axis] = meshSize[axis] + SPLINE_ORDER - 1;
    // Each row of an atom's B-spline stencil is loaded as eight floats.
    const int maxRowLength =
        *std::max_element(mesh.paddedSize, mesh.paddedSize + 3) + 8 - SPLINE_ORDER;
    const int pitch = mesh.pitch =
        (maxRowLength + MESH_ALIGNMENT - 1) / MESH_ALIGNMENT * MESH_ALIGNMENT;
    hartleyBasis.resize(6 * pitch * pitch);
    for (int axis = 0; axis < 3; axis++) {
        float *basisByFrequency = &hartleyBasis[2 * axis * pitch * pitch],
              *basisByPoint = basisByFrequency + pitch * pitch;
        for (int frequency = 0; frequency < meshSize[axis]; frequency++)
            for (int point = 0; point < mesh.paddedSize[axis]; point++) {
                const double angle = 2 * M_PI * frequency * point / meshSize[axis];
                basisByFrequency[frequency * pitch + point] = std::cos(angle) + std::sin(angle);
                basisByPoint[point * pitch + frequency] =
                    basisByFrequency[frequency * pitch + point];
            }
        mesh.basisByFrequency[axis] = basisByFrequency, mesh.basisByPoint[axis] = basisByPoint;
    }
}

EwaldSum::EwaldSum(const PeriodicForce& force, int pathCount)
    : force(force),
      neighborLists(std::max(1, pathCount),
                    NeighborList(force.ewald, force.exclusions, pathCount ? SKIN : 0)),
      x(force.ewald.atoms.size),
      f(x.size()),
      grids(2 * size_t(force.mesh.paddedSize[0]) * force.mesh.paddedSize[1] * force.mesh.pitch),
      splines((x.size() + MESH_ALIGNMENT) * 3 * (2 * SPLINE_ORDER + 1)) {}

template <class S>
double EwaldSum::addForces(int pathIndex, const S* positions, int stride, S* forces) {
    float *flatPositions = &x.data()->x, *flatForces = &f.data()->x;
    const size_t coordinateCount = 3 * x.size();
    bool isValid = true;
    for (size_t k = 0; k < coordinateCount; k++)
        isValid &= std::abs(flatPositions[k] = positions[k * stride]) < MAX_COORDINATE;
    std::fill_n(flatForces, coordinateCount, isValid ? 0.0f : NAN);
    double energy = NAN;
    if (isValid) {
        const EwaldTables& ewald = force.ewald;
        const EwaldKernels& simd = getKernels().ewald;
        Mesh mesh = force.mesh;
        mesh.grids[0] = grids.data(), mesh.grids[1] = grids.data() + grids.size() / 2;
        mesh.splines = splines.data();
        const SortedAtoms sortedAtoms = neighborLists[pathIndex].updatePositions(x);
        energy = ewald.settings[0].constantEnergy + simd.addPairForces(ewald, sortedAtoms);
        energy += simd.addMeshForces(ewald, mesh, sortedAtoms);
        energy += simd.addExceptionForces(ewald, x.data(), f.data());
        neighborLists[pathIndex].scatterForces(f);
    }
    for (size_t k = 0; k < coordinateCount; k++) forces[k * stride] += flatForces[k];
    return energy;
}

template double EwaldSum::addForces(int, const float*, int, float*);
template double EwaldSum::addForces(int, const double*, int, double*);

}  // namespace doob
