// Writes an opaque fragment to the G-buffer or, with IS_UNLIT, only its color and depth. All point and mesh rasterizers use it.
#include "gbuffer.glsl"

uniform vec2 viewport_origin;

#ifdef IS_UNLIT
layout(location = 0) out vec4 color_out;
layout(location = 1) out float depth_out;

void write_surface(Surface surface, uint stencil_end) {
    color_out = vec4(get_surface_color(surface), 1.0);
    depth_out = surface.depth;
}
#elif !IS_CASTER
uniform usampler2D stencil;
layout(location = 0) out uvec4 surface_out;

// The descendants of a fallback tile have the stencil IDs above its own and below `stencil_end`.
void write_surface(Surface surface, uint stencil_end) {
#if STENCIL_TEST
    uint drawn_id = texelFetch(stencil, ivec2(gl_FragCoord.xy), 0).x;
    if (drawn_id > surface.stencil_id && drawn_id < stencil_end) discard;
#endif
    surface_out = pack_surface(surface);
}
#endif
