// Projects positions and encodes depths. View space has x to the right, y up and z forward.
// Depth is stored in 24 bits, in the same way on every driver. It is linear in an orthographic view, and otherwise
// the top bits of its float, which approximate its logarithm. That has a relative precision of 1/500,000 over
// 32 octaves, and needs no clip control.

uniform mat3 view_axes;
uniform float view_scale;
uniform vec2 view_size;
uniform float view_near;
uniform float view_far;

// The two compute passes over points must agree to the bit on each point's pixel and key. `precise` covers only
// the operations within its own function, so every function on that path declares its result EXACT.
#if __VERSION__ >= 400
#define EXACT precise
#else
#define EXACT
#endif

const uint MAX_DEPTH_CODE = 0xFFFFFEu;

float get_pixels_per_unit(float depth) {
#if PERSPECTIVE
    EXACT float pixels_per_unit = view_scale / depth;
    return pixels_per_unit;
#else
    return view_scale;
#endif
}

// Returns the direction of the camera ray through `position`.
vec3 get_view_direction(vec3 position) {
    return PERSPECTIVE != 0 ? normalize(position) : vec3(0.0, 0.0, 1.0);
}

// Returns where the camera ray through `position` has a depth of zero.
vec3 get_ray_origin(vec3 position) {
    return PERSPECTIVE != 0 ? vec3(0.0) : vec3(position.xy, 0.0);
}

uint encode_depth(float depth) {
#if PERSPECTIVE
    return min((floatBitsToUint(depth) - floatBitsToUint(view_near)) >> 4, MAX_DEPTH_CODE);
#else
    // A depth in front of the near plane gets the maximum code, which means empty.
    EXACT float fraction = depth > view_near ? min((depth - view_near) / (view_far - view_near), 1.0) : 1.0;
    EXACT float code = fraction * float(MAX_DEPTH_CODE);
    return uint(int(code));
#endif
}

float decode_depth(uint code) {
#if PERSPECTIVE
    return uintBitsToFloat((code << 4) + floatBitsToUint(view_near));
#else
    return view_near + float(int(code)) / float(MAX_DEPTH_CODE) * (view_far - view_near);
#endif
}

float to_window_depth(uint code) {
    return float(int(code)) / 16777215.0;
}

vec3 unproject_pixel(vec2 pixel, float depth) {
    return vec3((pixel - 0.5 * view_size) / get_pixels_per_unit(depth), depth);
}
