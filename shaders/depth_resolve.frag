// Combines the casters' depths into one depth per pixel. Splats occlude where they cover three of the four samples.
#include "view.glsl"

uniform sampler2D opaque_depths;
uniform sampler2D splat_depths;
uniform float max_depth;

layout(location = 0) out float depth;

void main() {
    float infinity = uintBitsToFloat(0x7F800000u);
    uint code = uint(texelFetch(opaque_depths, ivec2(gl_FragCoord.xy), 0).x * 16777215.0 + 0.5);
    depth = code < MAX_DEPTH_CODE - 2u ? decode_depth(code) : infinity;
#if HAS_SPLATS
    vec4 samples = texelFetch(splat_depths, ivec2(gl_FragCoord.xy), 0);
    vec2 lower = min(samples.xz, samples.yw), upper = max(samples.xz, samples.yw);
    float third_nearest = max(max(lower.x, lower.y), min(upper.x, upper.y));
    depth = min(depth, third_nearest < 1.0 ? mix(view_near, view_far, third_nearest) : infinity);
#endif
    depth = depth <= max_depth ? depth : infinity;
}
