// Outputs a mesh fragment as a caster's depth, as a G-buffer surface, as an unlit color, as a shaded color for
// blending, or as the end of the next depth peeling slab.
#include "clip_box.glsl"
#include "color_mapping.glsl"
#include "color_space.glsl"
#include "gbuffer.glsl"
#include "mesh.glsl"
#include "mesh_textures.glsl"
#include "random.glsl"
#if BLENDED
#include "analysis_overlay.glsl"
#include "mesh_lighting.glsl"
#include "slab.glsl"
layout(location = 0) out vec4 color_out;
#else
#include "gbuffer_output.glsl"
#endif

uniform sampler2D base_texture;
uniform vec4 gap_box[3];

// Surfaces this close together share a slab, so that rounding cannot move a surface out of its slab.
const float SLAB_MARGIN = 1.000004;

in vec3 view_position;
in vec3 world_normal;
in vec2 texture_coordinates;
in vec4 linear_color;

void main() {
    vec4 texel = sample_texture(base_texture, texture_coordinates);
    float alpha = IS_PLAIN != 0 ? 1.0 : texel.a * linear_color.a;
    float pixels_per_unit = get_pixels_per_unit(view_position.z);
    vec3 face_normal = cross(dFdx(view_position) * pixels_per_unit, dFdy(view_position) * pixels_per_unit) * view_axes;
#if !IS_CASTER
    // sRGB is nearly a power law, so colors can be multiplied before or after the conversion.
    vec3 color = IS_PLAIN != 0 ? texel.rgb : texel.rgb * to_srgb(linear_color.rgb);
#ifdef MAPS_ALL_CONTENT
    color = map_position_color(view_position, draw_palette_index);
#endif
    face_normal = dot(face_normal, face_normal) > 1e-12 ? face_normal : vec3(0.0, 0.0, 1.0);
    vec3 normal = world_normal == vec3(0.0) ? face_normal : world_normal;
    Material material = Material(draw_metallic, draw_roughness, 1.0, 0.0, draw_is_untextured, draw_is_capture);
#if MATERIAL_MAPS
    apply_maps(view_position, color, normal, material);
#endif
#endif
    // Derivatives are undefined after a discard.
    if (IS_PLAIN == 0 && alpha < draw_alpha_cutoff) discard;
#if CLIPS_TO_GAP
    if (!is_in_box(view_position, gap_box)) discard;
#endif
#ifdef CLIP_BOX
    if (!is_in_box(view_position, clip_box)) discard;
#endif
#if BLENDED
    if (!is_in_depth_range(view_position.z, load_depth_range(ivec2(gl_FragCoord.xy)))) discard;
#endif
#if WRITES_PEEL_DEPTH
    color_out = vec4(view_position.z * SLAB_MARGIN);
#elif BLENDED
    Receiver receiver = Receiver(view_position, normalize(view_axes * face_normal), 0.0, 0.0);
    color = shade_material(color, material, receiver, draw_receives_shadows,
                           draw_is_lit ? normalize(view_axes * normal) : vec3(0.0));
    color = apply_analysis_overlay(color, receiver);
    color_out = alpha * vec4(LINEAR_BLENDING != 0 ? to_linear(color) : color, 1.0);
#else
#ifdef IS_UNLIT
    color_out = vec4(color, 1.0);
#ifndef REVERSED_DEPTH
    depth_out = view_position.z;
#endif
#elif !IS_CASTER
    uvec3 bytes = uvec3(ivec3(color * 255.0 + 0.5));
    uint flags = FLAG_COLORED | FLAG_MESH | (draw_is_lit ? FLAG_LIT : 0u);
    write_surface(Surface(bytes.r | bytes.g << 8 | bytes.b << 16 | flags, pack_normal(normal), 0.0, 0.0,
                          encode_octahedral(face_normal), draw_stencil_id, draw_receives_shadows, view_position.z),
                  draw_stencil_end);
    float dither = MATERIAL_MAPS != 0 ? 0.999 * hash_to_float(floatBitsToUint(view_position.x + view_position.y)) : 0.5;
    surface_out = insert_material(surface_out, pack_material(material, dither));
#endif
#ifndef REVERSED_DEPTH
    gl_FragDepth = to_window_depth(encode_depth(max(view_position.z, view_near)));
#endif
#endif
}
