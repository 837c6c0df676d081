// The tables of a NonbondedForce with PME, and the layout of its neighbor list and mesh.
#pragma once

#include "Nonbonded.h"

namespace doob {

struct EwaldAtom {
    float charge;  ///< multiplied by √(1/4πε₀)
    float halfSigma, twoRootEpsilon;
};

struct EwaldSettings {
    int meshSize[3];  ///< the number of mesh points along each box vector
    float cutoff, switchingDistance, alpha;
    float box[9], inverseBox[9];  ///< the rows of `box` are the box vectors
    double constantEnergy;        ///< the energy that does not depend on positions
};

constexpr int SPLINE_ORDER = 5, SCREENING_COEFFICIENT_COUNT = 12;
/** Mesh rows are padded to a multiple of the largest SIMD width. */
constexpr int MESH_ALIGNMENT = 16;

/** Views of the PME tables that Python computes. */
struct EwaldTables {
    Span<EwaldSettings> settings;
    Span<EwaldAtom> atoms;
    /** Every excluded pair, with its exception parameters. */
    Span<NonbondedException<float>> exceptions;
    /** erf(α r) / r as a polynomial in 2 r² / cutoff² - 1, the highest power first. */
    Span<float> screeningCoefficients;
    /** (1 or 4, *meshSize): the influence function's even part, and those odd in xy, xz and yz. */
    Span<float> influence;
};

/**
 * A neighbor list entry: the cluster that starts at sorted index `first`, translated by
 * shifts[shift]. `mask` selects the interacting lanes.
 */
struct NeighborEntry {
    int first;
    unsigned short shift, mask;
};

/** Atoms sorted into spatially compact clusters of SIMD width. Arrays are padded to that width. */
struct SortedAtoms {
    int count;
    const float *x[3], *charges, *halfSigmas, *twoRootEpsilons;
    float* f[3];
    const Vec<float>* shifts;
    const NeighborEntry* entries;
    const int* entryEnds;  ///< the end of each sorted atom's entries
};

/**
 * The charge mesh, extended past each upper edge so that stencils need no periodic wrapping. The
 * transforms fold the extension back, since their basis is periodic.
 */
struct Mesh {
    int paddedSize[3];  ///< the mesh size along each axis, including the extension
    int pitch;          ///< elements per row
    /** The Hartley basis of each axis, of shape (meshSize, pitch) and (paddedSize, pitch). */
    const float *basisByFrequency[3], *basisByPoint[3];
    float* grids[2];  ///< (paddedSize[0], paddedSize[1], pitch) each
    float* splines;   ///< (clusters, 3, 2 × SPLINE_ORDER + 1, lanes)
};

}  // namespace doob
