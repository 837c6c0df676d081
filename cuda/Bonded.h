// Bonded and custom terms. The first ARITY fields of a term are its atom indices, and `evaluate`
// returns its energy and forces. `p` is the Potential, which holds the tables that terms index.
#pragma once

#include "Expression.h"

namespace doob {

template <class T, int N>
struct TermResult {
    static constexpr int ARITY = N;
    T energy;
    Vec<T> forces[ARITY];
};

template <class Row>
DOOB_INLINE int getAtomIndex(const Row& row, int n) {
    return reinterpret_cast<const int*>(&row)[n];
}

/** Prevents division by zero for collinear atoms. Far below any physical squared area, in nm⁴. */
constexpr double MIN_AREA_SQUARED = 1e-18;

// Each internal coordinate computes its value. `applyChainRule` converts an energy and its
// derivative with respect to that value into Cartesian forces.

template <class T>
struct BondCoordinate {
    Vec<T> d;
    T inverseLength, value;

    DOOB_INLINE BondCoordinate(const Vec<T>& a, const Vec<T>& b) : d(b - a) {
        const T r2 = dot(d, d) + MIN_AREA_SQUARED * 1e-6;  // a restraint may have length 0
        inverseLength = rsqrt(r2);
        value = r2 * inverseLength;
    }
    DOOB_INLINE TermResult<T, 2> applyChainRule(const T& energy, const T& derivative) const {
        const Vec<T> force = d * (derivative * inverseLength);
        return {energy, {force, -force}};
    }
};

template <class T>
struct AngleCoordinate {
    Vec<T> a, b;
    T ab, inverseArea, value;

    DOOB_INLINE AngleCoordinate(const Vec<T>& first, const Vec<T>& vertex, const Vec<T>& last)
        : a(first - vertex), b(last - vertex), ab(dot(a, b)) {
        const Vec<T> normal = cross(a, b);
        const T area2 = clampMin(dot(normal, normal), T(MIN_AREA_SQUARED));
        inverseArea = rsqrt(area2);
        value = atan2NonnegativeY(area2 * inverseArea, ab);
    }
    DOOB_INLINE TermResult<T, 3> applyChainRule(const T& energy, const T& derivative) const {
        const T aa = dot(a, a), bb = dot(b, b);
        const T scale = derivative * inverseArea, projectionScale = ab * (1.0 / (aa * bb));
        const Vec<T> firstForce = (b - a * (projectionScale * bb)) * scale,
                     lastForce = (a - b * (projectionScale * aa)) * scale;
        return {energy, {firstForce, -(firstForce + lastForce), lastForce}};
    }
};

template <class T>
struct TorsionCoordinate {
    Vec<T> m, n;
    T gradientScaleM, gradientScaleN, projection1, projection3, cosine, sine;

    DOOB_INLINE TorsionCoordinate(const Vec<T>* x, int i, int j, int k, int l) {
        const Vec<T> b1 = x[j] - x[i], b2 = x[k] - x[j], b3 = x[l] - x[k];
        m = cross(b1, b2), n = cross(b2, b3);
        const T axis2 = dot(b2, b2), inverseAxis = rsqrt(axis2), axis = axis2 * inverseAxis;
        const T inverseM = rsqrt(clampMin(dot(m, m), T(MIN_AREA_SQUARED)));
        const T inverseN = rsqrt(clampMin(dot(n, n), T(MIN_AREA_SQUARED)));
        cosine = dot(m, n) * (inverseM * inverseN),
        sine = dot(b1, n) * axis * (inverseM * inverseN);
        gradientScaleM = axis * inverseM * inverseM, gradientScaleN = axis * inverseN * inverseN;
        projection1 = dot(b1, b2) * (inverseAxis * inverseAxis);
        projection3 = dot(b3, b2) * (inverseAxis * inverseAxis);
    }
    /** Returns the torsion angle in [-π, π]. */
    DOOB_INLINE T computeAngle() const {
        const T sign = select(sine < T(0.0), T(-1.0), T(1.0));
        // The angle is undefined for four collinear atoms, and evaluates to zero.
        return atan2NonnegativeY(sine * sign, cosine + MIN_AREA_SQUARED) * sign;
    }
    DOOB_INLINE TermResult<T, 4> applyChainRule(const T& energy, const T& derivative) const {
        const Vec<T> firstForce = m * (derivative * gradientScaleM),
                     lastForce = n * -(derivative * gradientScaleN);
        const Vec<T> innerForce = lastForce * projection3 - firstForce * projection1;
        return {energy,
                {firstForce, innerForce - firstForce, -(innerForce + lastForce), lastForce}};
    }
};

/** E = k (r - length)² / 2 */
template <class S>
struct Bond {
    static constexpr int ARITY = 2;
    int i, j;
    S length, k;

    template <class T, class P>
    DOOB_INLINE TermResult<T, 2> evaluate(const P&, const Vec<T>* x) const {
        const BondCoordinate<T> r(x[i], x[j]);
        const T displacement = r.value - length, derivative = displacement * k;
        return r.applyChainRule(derivative * displacement * 0.5, derivative);
    }
};

/** E = k (θ - angle)² / 2, with its vertex at j */
template <class S>
struct Angle {
    static constexpr int ARITY = 3;
    int i, j, l;
    S angle, k;

    template <class T, class P>
    DOOB_INLINE TermResult<T, 3> evaluate(const P&, const Vec<T>* x) const {
        const AngleCoordinate<T> theta(x[i], x[j], x[l]);
        const T displacement = theta.value - angle, derivative = displacement * k;
        return theta.applyChainRule(derivative * displacement * 0.5, derivative);
    }
};

template <class S>
struct FourierCoefficient {
    S cosine, sine;
};

/**
 * E = constant + Σ_n cosine_n cos nφ + sine_n sin nφ for n = 1 to maxPeriodicity. The coefficients
 * start at fourierCoefficients[coefficientOffset].
 */
template <class S>
struct Torsion {
    static constexpr int ARITY = 4;
    int i, j, k, l, coefficientOffset, maxPeriodicity;
    S constant;

    template <class T, class P>
    DOOB_INLINE TermResult<T, 4> evaluate(const P& p, const Vec<T>* x) const {
        const TorsionCoordinate<T> phi(x, i, j, k, l);
        // cos nφ and sin nφ follow from the angle addition formulas, so φ is never computed.
        T energy(constant), derivative(0.0), c = phi.cosine, s = phi.sine;
        for (int n = 1;; n++) {
            const FourierCoefficient<S>& h = p.fourierCoefficients[coefficientOffset + n - 1];
            energy += c * h.cosine + s * h.sine;
            derivative += (c * h.sine - s * h.cosine) * S(n);
            if (n == maxPeriodicity) break;
            const T nextCosine = c * phi.cosine - s * phi.sine;
            s = s * phi.cosine + c * phi.sine;
            c = nextCosine;
        }
        return phi.applyChainRule(energy, derivative);
    }
};

/**
 * A CMAP term: gridSize × gridSize bicubic patches of 16 coefficients, starting at
 * parameters[parameterOffset].
 */
struct CmapTorsion {
    static constexpr int ARITY = 8;
    int i, j, k, l, m, n, o, q, parameterOffset, gridSize;

    template <class T, class P>
    DOOB_INLINE TermResult<T, 8> evaluate(const P& p, const Vec<T>* x) const {
        const TorsionCoordinate<T> phi(x, i, j, k, l), psi(x, m, n, o, q);
        const double cellsPerRadian = gridSize * (0.5 / 3.14159265358979323846);
        T a = phi.computeAngle() * cellsPerRadian, b = psi.computeAngle() * cellsPerRadian;
        const T column = extractCellIndex(&a),
                patch = (column + extractCellIndex(&b) * gridSize) * 16.0;
        T energy(0.0), derivativeA(0.0), derivativeB(0.0);
        for (int row = 3; row >= 0; row--) {
            T value(0.0), derivative(0.0);
            for (int power = 3; power >= 0; power--) {
                derivative = derivative * b + value;
                value = value * b +
                        gather(p.parameters.data + parameterOffset + 4 * row + power, patch);
            }
            derivativeA = derivativeA * a + energy;
            energy = energy * a + value;
            derivativeB = derivativeB * a + derivative;
        }
        const TermResult<T, 4> phiTerm = phi.applyChainRule(energy, derivativeA * cellsPerRadian),
                               psiTerm = psi.applyChainRule(energy, derivativeB * cellsPerRadian);
        return {energy,
                {phiTerm.forces[0], phiTerm.forces[1], phiTerm.forces[2], phiTerm.forces[3],
                 psiTerm.forces[0], psiTerm.forces[1], psiTerm.forces[2], psiTerm.forces[3]}};
    }

private:
    /**
     * Reduces `angle`, in cell widths, to its fractional part, and returns the cell index in [0,
     * gridSize). Returns 0 for NaN.
     */
    template <class T>
    DOOB_INLINE T extractCellIndex(T* angle) const {
        const T integerPart = floor(*angle),
                cell = select(integerPart < T(0.0), integerPart + gridSize, integerPart);
        *angle = *angle - integerPart;
        return select(cell < T(gridSize), cell, T(0.0));
    }
};

/**
 * A user-defined expression of x, y and z (N = 1), or of a distance, angle or torsion (N = 2 to 4).
 * Its program is `instructionCount` instructions starting at index `programOffset`, and its
 * parameters start at index `parameterOffset`.
 */
template <int N>
struct CustomTerm {
    static constexpr int ARITY = N;
    int i, j, k, l, programOffset, instructionCount, parameterOffset;

    template <class T, class P>
    DOOB_INLINE TermResult<T, N> evaluate(const P& p, const Vec<T>* x) const {
        T r[MAX_REGISTERS], results[4] = {T(0.0), T(0.0), T(0.0), T(0.0)};
        const auto program = p.instructions.subspan(programOffset, instructionCount);
        if constexpr (N == 1) {
            r[0] = x[i].x, r[1] = x[i].y, r[2] = x[i].z;
            runProgram(program, p.parameters.data + parameterOffset, r, results);
            return {results[0], {{-results[1], -results[2], -results[3]}}};
        } else {
            const auto coordinate = computeCoordinate(x, r);
            runProgram(program, p.parameters.data + parameterOffset, r, results);
            return coordinate.applyChainRule(results[0], results[1]);
        }
    }

private:
    template <class T>
    DOOB_INLINE auto computeCoordinate(const Vec<T>* x, T* value) const {
        if constexpr (N == 2) {
            const BondCoordinate<T> r(x[i], x[j]);
            return *value = r.value, r;
        } else if constexpr (N == 3) {
            const AngleCoordinate<T> theta(x[i], x[j], x[k]);
            return *value = theta.value, theta;
        } else {
            const TorsionCoordinate<T> phi(x, i, j, k, l);
            return *value = phi.computeAngle(), phi;
        }
    }
};

}  // namespace doob
