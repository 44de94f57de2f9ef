// Outputs the depth samples of a caster's fragment, for minimum blending.
#include "splat_casters.glsl"

in vec2 deviations;
flat in float opacity;
in float depth;

layout(location = 0) out vec4 sample_depths;

void main() {
    sample_depths = sample_caster(opacity, ivec2(gl_FragCoord.xy), compute_splat_alpha(opacity, deviations), depth);
}
