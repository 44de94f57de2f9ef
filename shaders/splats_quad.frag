// Outputs the premultiplied color of a splat's fragment, for front-to-back blending.
#include "ellipse.glsl"
#include "slab.glsl"

in vec2 deviations;
flat in float opacity;
flat in vec4 color_and_depth;

layout(location = 0) out vec4 color_out;

void main() {
    float alpha = compute_splat_alpha(opacity, deviations);
#if HAS_GBUFFER || IN_SLAB
    if (!is_in_depth_range(color_and_depth.a, load_depth_range(ivec2(gl_FragCoord.xy)))) alpha = 0.0;
#endif
    color_out = alpha * vec4(color_and_depth.rgb, 1.0);
}
