static inline float step(float v) { return 2 * v + 1; }
