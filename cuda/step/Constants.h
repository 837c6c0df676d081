// Constants that define the layout of a guide's tables.

enum Gain {
    POSITION_GAIN,
    GROUP_POSITION_GAIN,
    GROUP_VELOCITY_GAIN,
    TANGENT_VELOCITY_GAIN,
    NONLINEAR_GAIN,
    NONLINEAR_LENGTH_SCALE,
    FEEDFORWARD_GAIN,
    GAIN_COUNT
};

enum {
    POLYNOMIAL_COEFFICIENT_COUNT = 6,
    /** Sufficient to resolve rotation about the long axis of a molecule of aspect ratio 30. */
    ROTATION_SQUARING_COUNT = 14
};
