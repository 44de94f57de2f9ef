// Averages the four tap patterns of relief_samples.frag, without crossing silhouettes.
#include "view.glsl"

TEXELS(2D, rgba32f) relief_samples;

layout(location = 0) out vec4 relief;

const float DEPTH_TOLERANCE_PX = 40.0;

void main() {
    ivec2 texel = ivec2(gl_FragCoord.xy), last_texel = (ivec2(view_size) - 1) / 2;
    vec4 center = fetch(relief_samples, texel);
    float scale = get_pixels_per_unit(max(center.z, view_near)) / DEPTH_TOLERANCE_PX;
    vec2 total = vec2(center.x, 1.0);
    for (int i = 1; i < 4; i++) {
        vec4 neighbor = fetch(relief_samples, min(texel + ivec2(i & 1, i >> 1), last_texel));
        float difference = (neighbor.z - center.z) * scale;
        total += vec2(neighbor.x, 1.0) * float(neighbor.z > 0.0) / (1.0 + difference * difference);
    }
    // A slope factor of 1 is exact in 8 bits.
    relief = vec4(total.x / total.y, 128.0 / 255.0 * center.y, 0.0, 0.0);
}
