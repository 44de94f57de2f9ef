// Packs and unpacks a pixel of the G-buffer, which has four words. A depth of zero means that it is empty.
#include "normal_encoding.glsl"

TEXELS(2D, rgba32ui) gbuffer;

// The flags above the three sRGB bytes of a color. A normal without FLAG_LIT is an estimate, used only for shadows.
// A mesh without FLAG_LIT is unlit or has baked lighting.
const uint FLAG_COLORED = 1u << 24, FLAG_LIT = 1u << 25, FLAG_MESH = 1u << 26;

struct Surface {
    uint color;
    uint normal;          // The result of pack_normal() in world axes, or zero.
    float radius;         // The point's radius as drawn, in pixels.
    float caster_radius;  // The point's radius in a shadow map, in pixels.
    vec2 to_center;       // The offset to the point's center, in radii. For a mesh, the octahedral face normal.
    uint stencil_id;
    bool receives_shadows;
    float depth;
};

// Packs a size of at least 1/16 as the top bits of its float, with a precision of 1/16 octave.
uint pack_size(float size) {
    return (floatBitsToUint(clamp(size, 0.0625, 3900.0)) - 0x3D7C0000u) >> 19;
}

float unpack_size(uint code) {
    return uintBitsToFloat((code << 19) + 0x3D800000u);
}

uvec4 pack_surface(Surface surface) {
    uvec2 to_center = uvec2(ivec2(clamp(surface.to_center, -1.0, 1.0) * 127.0 + 128.5));
    uint flags = surface.color >> 24 | uint(surface.receives_shadows) << 3;
    return uvec4(surface.color & 0xFFFFFFu | pack_size(surface.radius) << 24,
                 surface.normal | to_center.x << 16 | to_center.y << 24,
                 surface.stencil_id << 12 | flags << 8 | pack_size(surface.caster_radius),
                 floatBitsToUint(surface.depth));
}

// A mesh has no radii, so their two bytes hold the result of pack_material().
uvec4 insert_material(uvec4 words, uint material) {
    return uvec4(words.x & 0xFFFFFFu | material >> 8 << 24, words.y, words.z & ~255u | material & 255u, words.w);
}

bool is_mesh_pixel(uvec4 words) {
    return (words.z & FLAG_MESH >> 16) != 0u;
}

uint load_material(ivec2 pixel) {
    uvec4 words = fetch(gbuffer, pixel);
    return is_mesh_pixel(words) ? words.x >> 24 << 8 | words.z & 255u : 0u;
}

Surface load_surface(ivec2 pixel) {
    uvec4 words = fetch(gbuffer, pixel);
    vec2 to_center = vec2(ivec2(words.y >> 16 & 255u, words.y >> 24) - 128) / 127.0;
    vec2 radii = is_mesh_pixel(words) ? vec2(0.0) : vec2(unpack_size(words.x >> 24), unpack_size(words.z & 255u));
    return Surface(words.x & 0xFFFFFFu | (words.z >> 8 & 7u) << 24, words.y & 0xFFFFu, radii.x, radii.y, to_center,
                   words.z >> 12, (words.z & 2048u) != 0u, uintBitsToFloat(words.w));
}

float load_opaque_depth(ivec2 pixel) {
    float depth = load_surface(pixel).depth;
    return depth > 0.0 ? depth : 1e38;
}

vec3 get_surface_color(Surface surface) {
    return vec3(ivec3(uvec3(surface.color, surface.color >> 8, surface.color >> 16) & 255u)) / 255.0;
}
