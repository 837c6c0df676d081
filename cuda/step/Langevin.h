// The controlled Langevin update of one atom. With zero control it is OpenMM's LangevinMiddle:
//
//   applyKick:       v += dt F / m                                     then constrain v
//   updateVelocity:  Δ = v dt/2;  v = a v + σ (ξ + c);  Δ += v dt/2    then constrain Δ to Δc
//   updatePosition:  v += (Δc - Δ) / dt;  x += Δc
//
// where a = exp(-γ dt), σ² = kT (1 - a²) / m and ξ is standard normal. A control force u enters as
// the shift c = u dt / (m σ) of the noise. The ratio of the densities of ξ + c without and with the
// shift is then exact for the discrete scheme: log w = -Σ (c·ξ + c²/2).
//
// With first-order coefficients it is OpenMM's Brownian step: v = F / γm + σ (ξ + c) and Δ = v dt,
// where σ² = 2 kT / (γ m dt) and c = u / (γ m σ). Only Δ is then constrained.

DOOB_FUNCTION void applyKick(Thermostat atom, Vector force, Vector* v) {
    *v = *v * atom.velocityRetention + force * atom.forceScale;
}

/** Adds the shift c to an atom's noise, and accumulates the log weight and the cost Σ c²/2. */
DOOB_FUNCTION void shiftNoise(Thermostat atom, Vector acceleration, Vector* noise, Real* logWeight,
                              Real* cost) {
    const Vector c = acceleration * atom.controlScale;
    const Real atomCost = dot(c, c) * 0.5f;
    *logWeight += -(dot(c, *noise) + atomCost);
    *cost += atomCost;
    *noise += c;
}

/** Updates v and returns Δ. */
DOOB_FUNCTION Vector updateVelocity(Thermostat atom, Vector noise, Vector* v) {
    const Vector oldVelocity = *v;
    *v = oldVelocity * atom.velocityDecay + noise * atom.noiseScale;
    return oldVelocity * atom.oldVelocityWeight + *v * atom.newVelocityWeight;
}

DOOB_FUNCTION void updatePosition(Vector unconstrained, Vector constrained, Scalar inverseStepSize,
                                  Vector* x, Vector* v) {
    *v += (constrained - unconstrained) * inverseStepSize;
    *x += constrained;
}
