// Encodes a normal, up to its sign, on the upper half of an octahedron.

vec2 encode_octahedral(vec3 normal) {
    return normal.xy / ((abs(normal.x) + abs(normal.y) + abs(normal.z)) * (normal.z < 0.0 ? -1.0 : 1.0));
}

vec3 decode_octahedral(vec2 encoded) {
    return normalize(vec3(encoded, 1.0 - abs(encoded.x) - abs(encoded.y)));
}

// Returns two bytes from 1 to 255, so that 0 can mean no normal.
uint pack_normal(vec3 normal) {
    ivec2 bytes = ivec2(encode_octahedral(normal) * 127.0 + 128.5);
    return uint(bytes.x | bytes.y << 8);
}

vec3 unpack_normal(uint bytes) {
    vec2 encoded = vec2(ivec2(bytes & 255u, bytes >> 8) - 128) / 127.0;
    return bytes == 0u ? vec3(0.0) : decode_octahedral(encoded);
}
