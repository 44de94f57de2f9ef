// Encodes the texels of the translucency buffer, which holds premultiplied color and transmittance.
// See viewer/render/translucency.py.
#ifdef PACKED_TRANSLUCENCY
// A texel has four 16-bit fractions: the color, up to 2, and the opacity. Zero is therefore transparent.
const vec4 TRANSLUCENCY_STEPS = vec4(2.0, 2.0, 2.0, 1.0) / 65535.0;

uvec4 encode_translucency(vec4 translucency) {
    ivec4 codes = ivec4(min(vec4(translucency.rgb, 1.0 - translucency.a) / TRANSLUCENCY_STEPS + 0.5, 65535.0));
    return uvec4(codes.xz | codes.yw << 16, 0u, 0u);
}

vec4 decode_translucency(uvec4 texel) {
    return vec4(ivec4(uvec4(texel.x, texel.x >> 16, texel.y, ~texel.y >> 16) & 0xFFFFu)) * TRANSLUCENCY_STEPS;
}
#else
#define encode_translucency(translucency) (translucency)
#define decode_translucency(texel) (texel)
#endif
