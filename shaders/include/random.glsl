// Returns a deterministic number in [0, 1) for `seed`, with the PCG hash (Jarzynski and Olano, 2020).
float hash_to_float(uint seed) {
    uint state = seed * 747796405u + 2891336453u;
    uint word = (state >> (state >> 28) + 4u ^ state) * 277803737u;
    return float(int((word >> 22 ^ word) >> 8)) / 16777216.0;
}
