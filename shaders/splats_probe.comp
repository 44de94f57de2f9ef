// Appends the distance key, ID, alpha and depth of each splat that covers one pixel, in any order.
#include "ellipse.glsl"
#include "work_group.glsl"

layout(local_size_x = 256) in;

uniform usampler2D splat_keys;
uniform vec2 probed_pixel;
uniform int line_count;

// `sample_count` also counts the samples that do not fit.
layout(std430, binding = 0) buffer splat_samples {
    uint sample_count;
    uvec4 samples[];
};

void main() {
    if (get_work_group_index() >= line_count) return;
    for (int column = int(gl_LocalInvocationID.x); column < LINE_LENGTH; column += 256) {
        int id = get_work_group_index() * LINE_LENGTH + column;
        uvec2 bins_and_key = texelFetch(splat_keys, get_table_texel(id), 0).xy;
        ivec4 bins = ivec4(uvec4(bins_and_key.x) >> uvec4(0u, 8u, 16u, 24u) & 255u);
        ivec2 bin = ivec2(probed_pixel) / BIN_SIZE;
        if (bins_and_key.y == CULLED_KEY || bin != clamp(bin, bins.xy, bins.zw)) continue;
        vec2 alpha_and_depth = sample_ellipse(load_ellipse(id), probed_pixel);
        if (alpha_and_depth.x == 0.0) continue;
        uint index = atomicAdd(sample_count, 1u);
        if (index < uint(samples.length())) {
            samples[index] = uvec4(id, bins_and_key.y, floatBitsToUint(alpha_and_depth));
        }
    }
}
