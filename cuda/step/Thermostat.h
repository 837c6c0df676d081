/** Per-atom coefficients of Langevin.h in second order, with first-order values in parentheses. */
typedef struct {
    Scalar velocityRetention;  ///< 1 (0)
    Scalar forceScale;         ///< dt / m (1 / γm)
    Scalar velocityDecay;      ///< a (1)
    Scalar noiseScale;         ///< σ
    Scalar controlScale;       ///< m forceScale / σ, which converts an acceleration to c
    Scalar oldVelocityWeight, newVelocityWeight;  ///< dt / 2 and dt / 2 (0 and dt)
} Thermostat;

/** `damping` is a in second order and 1 / γ in first order. `noiseVariance` is m σ². */
DOOB_FUNCTION Thermostat makeThermostat(int order, Scalar inverseMass, Scalar stepSize,
                                        Scalar damping, Scalar noiseVariance) {
    const Scalar noiseScale = sqrt(noiseVariance * inverseMass), velocityRetention = order - 1;
    const Scalar accelerationScale = order == 2 ? stepSize : damping;
    const Thermostat atom = {velocityRetention,
                             accelerationScale * inverseMass,
                             order == 2 ? damping : 1,
                             noiseScale,
                             noiseScale > 0 ? accelerationScale / noiseScale : 0,
                             velocityRetention * stepSize / 2,
                             stepSize - velocityRetention * stepSize / 2};
    return atom;
}
