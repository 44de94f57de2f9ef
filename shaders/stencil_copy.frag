// Copies the G-buffer's stencil IDs to the stencil that masks the next level of fallback tiles.
#include "gbuffer.glsl"

layout(location = 0) out uint stencil_id;

void main() {
    stencil_id = load_surface(ivec2(gl_FragCoord.xy)).stencil_id;
}
