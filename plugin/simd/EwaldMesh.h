// The reciprocal-space part of smooth particle-mesh Ewald, for one configuration.
//
// The discrete Hartley transform (basis cos + sin) along each axis is a real matrix product. That
// needs more operations than an FFT, but at these mesh sizes it is cheap relative to direct space.
#pragma once

#include "EwaldTables.h"
#include "SimdVector.h"

namespace doob::DOOB_ISA {

class MeshSum {
public:
    MeshSum(const EwaldTables& ewald, const Mesh& mesh, const SortedAtoms& atoms)
        : ewald(ewald), settings(ewald.settings[0]), mesh(mesh), atoms(atoms) {}

    /** Adds the reciprocal-space forces to the sorted atoms, and returns the energy. */
    double addForces() {
        for (int first = 0; first < atoms.count; first += Simd::LANE_COUNT) computeBSplines(first);
        float *a = mesh.grids[0], *b = mesh.grids[1];
        __builtin_memset(a, 0, sizeof(float) * mesh.paddedSize[0] * getPlaneSize());
        for (int i = 0; i < atoms.count; i++) spreadCharge(i, a);
        applyHartleyTransform(mesh.paddedSize, settings.meshSize, mesh.basisByFrequency,
                              mesh.basisByPoint[2], a, b);
        const double energy = applyInfluenceFunction(b, a);
        applyHartleyTransform(settings.meshSize, mesh.paddedSize, mesh.basisByPoint,
                              mesh.basisByFrequency[2], a, b);
        for (int i = 0; i < atoms.count; i++) interpolateForce(i, b);
        return energy;
    }

private:
    using Simd = SimdVector<float>;
    /** One row of an atom's B-spline stencil, along the last axis. */
    typedef float Row __attribute__((vector_size(32), aligned(4)));
    /**
     * Entries per atom and axis: the B-spline values, their derivatives, and the first grid index.
     */
    static constexpr int SPLINE_STRIDE = 2 * SPLINE_ORDER + 1;

    int getPlaneSize() const { return mesh.paddedSize[1] * mesh.pitch; }

    float* getSpline(int i, int axis) const {
        return mesh.splines +
               ((i / Simd::LANE_COUNT * 3 + axis) * SPLINE_STRIDE) * Simd::LANE_COUNT +
               i % Simd::LANE_COUNT;
    }

    void computeBSplines(int first) {
        for (int axis = 0; axis < 3; axis++) {
            Simd u(0.0), w[SPLINE_ORDER] = {};
            for (int k = 0; k < 3; k++)
                u += Simd::load(atoms.x[k] + first) * settings.inverseBox[3 * k + axis];
            u = (u - computeFloor(u)) * settings.meshSize[axis];
            const Simd point = computeFloor(u), t = u - point;
            float* destination = getSpline(first, axis);
            w[0] = 1.0;
            DOOB_UNROLL
            for (int order = 2; order <= SPLINE_ORDER; order++) {  // Cox-de Boor recursion
                DOOB_UNROLL
                for (int k = order - 1; k >= 0; k--) {
                    const Simd previous = k > 0 ? w[k - 1] : Simd(0.0);
                    if (order == SPLINE_ORDER)
                        (previous - w[k])
                            .store(destination + (SPLINE_ORDER + k) * Simd::LANE_COUNT);
                    w[k] = ((t + (order - 1.0 - k)) * previous + ((k + 1.0) - t) * w[k]) *
                           (1.0 / (order - 1));
                }
            }
            for (int k = 0; k < SPLINE_ORDER; k++) w[k].store(destination + k * Simd::LANE_COUNT);
            select(point < Simd(settings.meshSize[axis]), point, Simd(0.0))
                .store(destination + (SPLINE_STRIDE - 1) * Simd::LANE_COUNT);
        }
    }

    DOOB_INLINE static Simd computeFloor(Simd a) {
        const Simd truncated =
            __builtin_convertvector(__builtin_convertvector(a.v, Simd::Mask), Simd::Values);
        return select(a < truncated, truncated - 1.0, truncated);
    }

    DOOB_INLINE static void loadSplineRow(const float* w, Row* row) {
        constexpr int L = Simd::LANE_COUNT;
        *row = Row{w[0], w[L], w[2 * L], w[3 * L], w[4 * L], 0, 0, 0};
    }

    DOOB_INLINE int getStencilOffset(int i) const {
        auto getFirstPoint = [&](int axis) {
            return int(getSpline(i, axis)[(SPLINE_STRIDE - 1) * Simd::LANE_COUNT]);
        };
        return getFirstPoint(0) * getPlaneSize() + getFirstPoint(1) * mesh.pitch + getFirstPoint(2);
    }

    DOOB_INLINE void spreadCharge(int i, float* grid) const {
        const float *wx = getSpline(i, 0), *wy = getSpline(i, 1);
        const int pitch = mesh.pitch, planeSize = getPlaneSize();
        Row wz, rows[SPLINE_ORDER];
        loadSplineRow(getSpline(i, 2), &wz);
        for (int b = 0; b < SPLINE_ORDER; b++)
            rows[b] = wz * (wy[b * Simd::LANE_COUNT] * atoms.charges[i]);
        grid += getStencilOffset(i);
        for (int a = 0; a < SPLINE_ORDER; a++, grid += planeSize) {
            const float weight = wx[a * Simd::LANE_COUNT];
            DOOB_UNROLL
            for (int b = 0; b < SPLINE_ORDER; b++)
                *reinterpret_cast<Row*>(grid + b * pitch) += rows[b] * weight;
        }
    }

    DOOB_INLINE void interpolateForce(int i, const float* grid) const {
        constexpr int DERIVATIVE_OFFSET = SPLINE_ORDER * Simd::LANE_COUNT;
        const float *wx = getSpline(i, 0), *wy = getSpline(i, 1), *wz = getSpline(i, 2);
        Row sums[3] = {}, values, derivatives;
        grid += getStencilOffset(i);
        for (int a = 0; a < SPLINE_ORDER; a++, grid += getPlaneSize()) {
            Row valueSum = {}, derivativeSum = {};
            DOOB_UNROLL
            for (int b = 0; b < SPLINE_ORDER; b++) {
                const Row row = *reinterpret_cast<const Row*>(grid + b * mesh.pitch);
                valueSum += row * wy[b * Simd::LANE_COUNT];
                derivativeSum += row * wy[DERIVATIVE_OFFSET + b * Simd::LANE_COUNT];
            }
            sums[0] += valueSum * wx[DERIVATIVE_OFFSET + a * Simd::LANE_COUNT];
            sums[1] += derivativeSum * wx[a * Simd::LANE_COUNT];
            sums[2] += valueSum * wx[a * Simd::LANE_COUNT];
        }
        loadSplineRow(wz, &values), loadSplineRow(wz + DERIVATIVE_OFFSET, &derivatives);
        float gradient[3];
        for (int axis = 0; axis < 3; axis++) {
            const Row s = sums[axis] * (axis < 2 ? values : derivatives);
            gradient[axis] = (s[0] + s[1] + s[2] + s[3] + s[4]) * settings.meshSize[axis];
        }
        for (int k = 0; k < 3; k++)
            atoms.f[k][i] -= atoms.charges[i] * dot(Vec<float>::from(gradient),
                                                    Vec<float>::from(settings.inverseBox + 3 * k));
    }

    /** c = a b. `columnCount` is rounded up to a multiple of the SIMD width. */
    static void multiplyMatrices(const float* a, int aPitch, const float* b, float* c, int pitch,
                                 int rowCount, int innerCount, int columnCount) {
        constexpr int TILE_ROWS = 8;
        for (int column = 0; column < columnCount; column += Simd::LANE_COUNT)
            for (int first = 0; first < rowCount; first += TILE_ROWS) {
                const float* aRows[TILE_ROWS];
                Simd sums[TILE_ROWS];
                DOOB_UNROLL
                for (int r = 0; r < TILE_ROWS; r++)
                    aRows[r] = a + (first + r < rowCount ? first + r : first) * aPitch,
                    sums[r] = 0.0;
                for (int k = 0; k < innerCount; k++) {
                    const Simd bValues = Simd::load(b + k * pitch + column);
                    DOOB_UNROLL
                    for (int r = 0; r < TILE_ROWS; r++) sums[r] += bValues.v * aRows[r][k];
                }
                DOOB_UNROLL
                for (int r = 0; r < TILE_ROWS; r++)
                    if (first + r < rowCount) sums[r].store(c + (first + r) * pitch + column);
            }
    }

    /** Transforms grid `a` of `inputSize` to grid `b` of `outputSize`, and overwrites `a`. */
    void applyHartleyTransform(const int* inputSize, const int* outputSize,
                               const float* const* basis, const float* lastAxisBasis, float* a,
                               float* b) const {
        const int pitch = mesh.pitch;
        for (int x = 0; x < inputSize[0]; x++) {
            float *aPlane = a + x * getPlaneSize(), *bPlane = b + x * getPlaneSize();
            multiplyMatrices(aPlane, pitch, lastAxisBasis, bPlane, pitch, inputSize[1],
                             inputSize[2], outputSize[2]);
            multiplyMatrices(basis[1], pitch, bPlane, aPlane, pitch, outputSize[1], inputSize[1],
                             outputSize[2]);
        }
        for (int y = 0; y < outputSize[1]; y++)
            multiplyMatrices(basis[0], pitch, a + y * pitch, b + y * pitch, getPlaneSize(),
                             outputSize[0], inputSize[0], outputSize[2]);
    }

    /**
     * Multiplies by the influence function and returns the energy. In a triclinic box, its odd
     * components couple mirrored frequencies.
     */
    double applyInfluenceFunction(const float* source, float* destination) const {
        const int nx = settings.meshSize[0], ny = settings.meshSize[1], nz = settings.meshSize[2];
        const int size = nx * ny * nz;
        auto getRowOffset = [&](int x, int y) { return x * getPlaneSize() + y * mesh.pitch; };
        double energy = 0;
        for (int x = 0; x < nx; x++)
            for (int y = 0; y < ny; y++) {
                const float *g = ewald.influence.data + (x * ny + y) * nz,
                            *sourceRow = source + getRowOffset(x, y);
                float *destinationRow = destination + getRowOffset(x, y), sum = 0;
                for (int z = 0; z < nz; z++) destinationRow[z] = g[z] * sourceRow[z];
                const int mx = x ? nx - x : 0, my = y ? ny - y : 0;
                for (int z = 0; z < nz && ewald.influence.size > size; z++) {
                    const int mz = z ? nz - z : 0;
                    destinationRow[z] -= g[size + z] * source[getRowOffset(mx, my) + z] +
                                         g[2 * size + z] * source[getRowOffset(mx, y) + mz] +
                                         g[3 * size + z] * source[getRowOffset(x, my) + mz];
                }
                for (int z = 0; z < nz; z++) sum += destinationRow[z] * sourceRow[z];
                energy += sum;
            }
        return energy / 2;
    }

    const EwaldTables& ewald;
    const EwaldSettings& settings;
    const Mesh mesh;
    const SortedAtoms atoms;
};

inline double addEwaldMesh(const EwaldTables& ewald, const Mesh& mesh, const SortedAtoms& atoms) {
    return MeshSum(ewald, mesh, atoms).addForces();
}

}  // namespace doob::DOOB_ISA
