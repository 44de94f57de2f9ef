// Describes how the surface of a mesh reflects light, and packs that into 16 bits for the G-buffer.

struct Material {
    float metallic;
    float roughness;
    float occlusion;     // The fraction of skylight that reaches the surface.
    float emission;      // The fraction of the surface's color that is emitted, and so independent of the light.
    bool is_untextured;  // Whether only shading and edges show its shape.
    bool is_capture;     // Whether its colors include the shadows of captures. See capture_layers.py.
};

const Material MATTE_MATERIAL = Material(0.0, 1.0, 1.0, 0.0, false, false);
const vec4 MATERIAL_MAX_CODES = vec4(7.0, 31.0, 15.0, 7.0);

// A lit surface is never a capture, and an unlit one has no edges, so the two flags share a bit.
// `dither` is from 0 to 1, and hides the steps of the values that vary smoothly. With 0.5, they are rounded.
uint pack_material(Material material, float dither) {
    vec4 values = vec4(material.metallic, 1.0 - material.roughness, 1.0 - material.occlusion, material.emission);
    uvec4 codes = uvec4(ivec4(clamp(values, 0.0, 1.0) * MATERIAL_MAX_CODES + vec4(0.5, 0.5, dither, dither)));
    return codes.x | codes.y << 3 | codes.z << 8 | codes.w << 12
        | uint(material.is_untextured || material.is_capture) << 15;
}

// Zero `bits` are MATTE_MATERIAL.
Material unpack_material(uint bits, bool is_lit) {
    vec4 values = vec4(ivec4(uvec4(bits, bits >> 3, bits >> 8, bits >> 12)) & ivec4(MATERIAL_MAX_CODES));
    values /= MATERIAL_MAX_CODES;
    bool flag = bits >= 0x8000u;
    return Material(values.x, 1.0 - values.y, 1.0 - values.z, values.w, flag && is_lit, flag && !is_lit);
}
