// Shades each pixel once, so the cost depends on the image size and not on the point count.
// Eye-dome lighting follows Boucheny (2009), but compares a pixel with the mean of opposite neighbors,
// so that a plane keeps its color at any slope.
#include "analysis_overlay.glsl"
#include "background.glsl"
#include "color_space.glsl"
#include "gbuffer.glsl"
#include "ground_plane.glsl"
#include "mesh_edges.glsl"
#include "mesh_lighting.glsl"
#include "translucency.glsl"
#include "view.glsl"

#ifdef PACKED_TRANSLUCENCY
TEXELS(2D, rg32ui) translucency_buffer;
#else
TEXELS(2D, rgba32f) translucency_buffer;
#endif
uniform vec3 height_origin;
uniform vec2 height_range;
uniform sampler2D relief;
uniform int edl_radius_px;

layout(location = 0) out vec4 color_out;

const vec3 GROUND_COLOR = vec3(0.60, 0.62, 0.64);
const float EDL_MIN_FACTOR = 0.62;
const float EDL_HALF_RESPONSE_PX = 22.0;

// Returns the color of a point that has none of its own.
vec3 get_height_color(vec3 position) {
    float t = 4.0 * (dot(position - height_origin, up) - height_range.x) / max(height_range.y - height_range.x, 1e-6);
    vec3 color = mix(vec3(0.22, 0.33, 0.62), vec3(0.16, 0.60, 0.62), clamp(t, 0.0, 1.0));
    color = mix(color, vec3(0.45, 0.76, 0.42), clamp(t - 1.0, 0.0, 1.0));
    color = mix(color, vec3(0.92, 0.82, 0.35), clamp(t - 2.0, 0.0, 1.0));
    return mix(color, vec3(1.0, 0.94, 0.82), clamp(t - 3.0, 0.0, 1.0));
}

// Returns how far `pixel` is in front of `depth`, as a fraction of its own depth or, in an orthographic view, of the
// view's height. The result is linear across a plane.
float get_depth_difference(ivec2 pixel, float depth) {
    float other_depth = load_surface(clamp(pixel, ivec2(0), ivec2(view_size) - 1)).depth;
    float fraction = PERSPECTIVE != 0 ? depth / other_depth - 1.0 : (depth - other_depth) * view_scale / view_size.y;
    return other_depth == 0.0 ? -1.0 : clamp(fraction, -0.05, 1.0);
}

float compute_edl_factor(Surface surface) {
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    ivec2 x = ivec2(edl_radius_px, 0), y = ivec2(0, edl_radius_px);
    vec2 concavities = vec2(
        get_depth_difference(pixel - x, surface.depth) + get_depth_difference(pixel + x, surface.depth),
        get_depth_difference(pixel - y, surface.depth) + get_depth_difference(pixel + y, surface.depth));
    // A depth step of about a point diameter comes from sampling the surface, so it is ignored.
    vec2 steps_px = max(concavities * (PERSPECTIVE != 0 ? view_scale : view_size.y) - 4.0 * surface.radius, 0.0);
    float total = (steps_px.x + steps_px.y) / float(edl_radius_px);
    // Points that are large enough to be seen one by one get no outline.
    float strength = 1.0 - smoothstep(1.5, 3.5, surface.radius / float(edl_radius_px));
    return mix(1.0, EDL_MIN_FACTOR, strength * total / (total + EDL_HALF_RESPONSE_PX));
}

// Returns the opaque scene over the background, with premultiplied alpha.
vec4 shade_opaque_scene() {
    float opacity = 0.0, relief_factor = 1.0;
    vec3 color = vec3(0.0), shading_normal = vec3(0.0);
    bool receives_shadows = false;
    Material material = MATTE_MATERIAL;
    Receiver receiver = Receiver(vec3(0.0), vec3(0.0), 0.0, 0.0);
#if HAS_GBUFFER
    Surface surface = load_surface(ivec2(gl_FragCoord.xy));
    bool is_mesh = UNLIT_POINTS_ONLY == 0 && (surface.color & FLAG_MESH) != 0u;
    opacity = surface.depth > 0.0 ? 1.0 : 0.0;
    // A whole point is lit at its center, which is the only part of it that is on the surface.
    vec3 position = unproject_pixel(gl_FragCoord.xy + surface.to_center * surface.radius,
                                    max(surface.depth, view_near));
    vec3 normal = view_axes * unpack_normal(surface.normal);
    float pixel_size = 1.0 / get_pixels_per_unit(position.z);
    receiver = is_mesh
        ? Receiver(position, view_axes * decode_octahedral(surface.to_center), 0.0, 0.1 * pixel_size)
        : Receiver(position, normal, surface.caster_radius * pixel_size, (0.6 + 0.03 * surface.radius) * pixel_size);
    receives_shadows = surface.receives_shadows;
    color = UNLIT_POINTS_ONLY != 0 || (surface.color & FLAG_COLORED) != 0u
        ? get_surface_color(surface) : get_height_color(position);
    shading_normal = UNLIT_POINTS_ONLY == 0 && (surface.color & FLAG_LIT) != 0u ? normal : vec3(0.0);
#if EDL
    relief_factor = is_mesh ? 1.0 : compute_edl_factor(surface);
#endif
#if HAS_RELIEF
    vec2 factors = textureLod(relief, (0.5 * gl_FragCoord.xy + 0.25) / vec2(textureSize(relief, 0)), 0.0).xy;
    bool is_lit = shading_normal != vec3(0.0);
    // A surface with a normal is already shaded by its slope, and a mesh without one has its light baked in.
    relief_factor *= is_lit ? factors.x : is_mesh ? 1.0 : factors.x * (255.0 / 128.0) * factors.y;
#endif
#if MESH_FACES || MESH_REFLECTIONS || CAPTURE_SHADOWS
    material = unpack_material(load_material(ivec2(gl_FragCoord.xy)), (surface.color & FLAG_LIT) != 0u);
#endif
#if MESH_EDGES
    relief_factor *= material.is_untextured ? compute_edge_factor(surface) : 1.0;
#endif
#endif
    vec3 ray_origin = get_ray_origin(unproject_pixel(gl_FragCoord.xy, 1.0));
    vec3 ray = get_view_direction(unproject_pixel(gl_FragCoord.xy, 1.0));
    vec4 background_color = get_background(ray_origin, ray);
    bool is_surface = opacity > 0.0;
#if GROUND
    GroundHit ground = intersect_ground(ray_origin, ray);
    if (ground.opacity > 0.0 && (opacity == 0.0 || is_under_ground(receiver.position, receiver.position_tolerance))) {
        receiver = Receiver(ground.position, ground.normal, 0.0, 0.0);
        opacity = ground.opacity;
        color = SHADOW_CATCHER != 0 ? background_color.rgb : GROUND_COLOR;
        is_surface = SHADOW_CATCHER == 0;
        material = MATTE_MATERIAL;
        shading_normal = vec3(0.0);
        relief_factor = 1.0;
        receives_shadows = true;
    }
#endif
#if HAS_GBUFFER || GROUND
    color = shade_material(color, material, receiver, receives_shadows, shading_normal);
    color = relief_factor * (is_surface ? apply_analysis_overlay(color, receiver) : color);
#endif
    return opacity > 0.0 ? mix(background_color, vec4(color, 1.0), opacity) : background_color;
}

void main() {
    vec4 color = shade_opaque_scene();
#if HAS_TRANSLUCENCY_BUFFER
#if LINEAR_BLENDING
    color.rgb = to_linear(color.rgb / max(color.a, 1e-6)) * color.a;
#endif
    vec4 translucency = decode_translucency(fetch(translucency_buffer, ivec2(gl_FragCoord.xy)));
    color = vec4(translucency.rgb, 1.0 - translucency.a) + translucency.a * color;
#endif
    color_out = vec4(color.rgb / max(color.a, 1e-6), color.a);
#if HAS_TRANSLUCENCY_BUFFER
#if LINEAR_BLENDING
    color_out.rgb = to_srgb(color_out.rgb);
#endif
#endif
}
