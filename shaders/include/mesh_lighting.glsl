// Shades a surface by its material. Reflections use glTF's GGX model for the sun, and the analytic fit of
// Karis (2014) for the sky. MESH_FACES and MESH_REFLECTIONS are whether any drawn material needs those parts.
#include "color_space.glsl"
#include "lighting.glsl"
#include "mesh_material.glsl"

const float DIELECTRIC_REFLECTANCE = 0.04;
// A narrower highlight would show the quantization of the G-buffer's normals.
const float MIN_GGX_ALPHA = 0.03;
// Reflections fade out toward a roughness of 1. Exporters leave glTF's default, a rough metal, on matte surfaces.
const float MAX_GLOSSY_ROUGHNESS = 0.8;
const float MAX_FACET_TOLERANCE_PX = 20.0;
const vec3 REFLECTED_GROUND_COLOR = vec3(0.46, 0.44, 0.41);

// Returns the light on an untextured face. Under even light, two walls at equal angles to the sun look the same,
// and a sunlit wall looks like the roof. So walls get less light than roofs, and less if they face to the right.
vec3 compute_face_light(float direct, vec3 normal) {
    float upward = dot(normal, up), sunward = max(dot(normal, sun), 0.0);
    vec3 ambient = ambient_color * (1.12 + 0.2 * min(upward, 0.0));
    float sun_fraction = direct * mix(0.9 * sunward, sqrt(sunward), smoothstep(0.0, 1.0, upward));
    float wall_factor = 1.0 - 0.11 * (1.0 - upward * upward) - 0.08 * (normal - upward * up).x;
    return mix(ambient, vec3(1.0), sun_fraction) * wall_factor;
}

// Returns the linear radiance of the surroundings in `direction`, which `roughness` blurs.
vec3 sample_environment(vec3 direction, float roughness) {
    float horizon_width = 0.03 + roughness * roughness * 1.5;
    vec3 sky_direction = normalize(direction + up * (max(-dot(direction, up), 0.0) + 1e-3));
    // The surroundings also have sunlit objects, so they are less saturated than the sky.
    vec3 mean_color = mix(ambient_color, horizon_color, 0.6);
    vec3 sky = mix(get_sky_color(sky_direction), mean_color, mix(0.35, 1.0, smoothstep(0.1, 0.6, roughness)));
    vec3 ground = REFLECTED_GROUND_COLOR * compute_illumination(sun_intensity, up);
    return mix(to_linear(ground), to_linear(sky), smoothstep(-horizon_width, horizon_width, dot(direction, up)));
}

// Returns the sRGB color of a glossy surface, given the `matte_color` that it would have without reflections.
vec3 add_reflections(vec3 matte_color, vec3 color, Material material, float direct, vec3 normal, vec3 ray) {
    vec3 reflectance = mix(vec3(DIELECTRIC_REFLECTANCE), to_linear(color), material.metallic);
    vec3 halfway = (sun - ray) / max(length(sun - ray), 1e-6);
    float view_cosine = clamp(-dot(normal, ray), 1e-3, 1.0), sun_cosine = max(dot(normal, sun), 0.0);
    float alpha = max(material.roughness * material.roughness, MIN_GGX_ALPHA), half_cosine = dot(normal, halfway);
    // The distribution lacks its factor of 1/pi, like the diffuse term.
    float distribution = alpha / (half_cosine * half_cosine * (alpha * alpha - 1.0) + 1.0);
    float visibility = 0.5 / mix(2.0 * sun_cosine * view_cosine, sun_cosine + view_cosine, alpha);
    vec3 fresnel = mix(reflectance, vec3(1.0), pow(clamp(1.0 - dot(halfway, sun), 1e-6, 1.0), 5.0));
    vec3 sunlight = max(1.0 - to_linear(ambient_color), 0.0) * direct;
    vec3 highlight = sunlight * sun_cosine * distribution * distribution * visibility * fresnel;

    vec4 fit = material.roughness * vec4(-1.0, -0.0275, -0.572, 0.022) + vec4(1.0, 0.0425, 1.04, -0.04);
    float grazing = min(fit.x * fit.x, exp2(-9.28 * view_cosine)) * fit.x + fit.y;
    vec3 sky_fraction = reflectance * (fit.z - 1.04 * grazing) + max(fit.w + 1.04 * grazing, 0.0);
    vec3 environment = sample_environment(reflect(ray, normal), material.roughness) * material.occlusion;
    // The sky is drawn about twice as bright as `ambient_color`, so at full strength it would wash out a diffuse color.
    environment *= mix(0.5, 1.0, material.metallic);

    vec3 diffuse = to_linear(matte_color) * (1.0 - material.metallic) * (1.0 - sky_fraction);
    vec3 glossy_color = to_srgb(min(diffuse + highlight + environment * sky_fraction, 1.0));
    return mix(glossy_color, matte_color, smoothstep(MAX_GLOSSY_ROUGHNESS, 1.0, material.roughness));
}

// A capture's facets are noise, so its receiver has no normal. Where it is in the maps itself, the samples ignore
// casters within varying distances, so that a facet's shadow on its neighbors fades in and forms no shard.
Receiver get_capture_receiver(vec3 position) {
    float tolerance_px = MAX_FACET_TOLERANCE_PX * (sample_index == 0 ? 0.5 : dot(sample_disc, sample_disc));
    // The depth bias is the position's tolerance times the slope.
    float tolerance = tolerance_px / (ground_slope * get_pixels_per_unit(position.z));
    return Receiver(position, vec3(0.0), 0.0, HAS_CAPTURE_MAPS != 0 ? 0.0 : tolerance);
}

// Returns the lit sRGB `color`. Points and the ground have MATTE_MATERIAL.
vec3 shade_material(vec3 color, Material material, Receiver receiver, bool receives_shadows, vec3 shading_normal) {
#if CAPTURE_SHADOWS
    if (material.is_capture) receiver = get_capture_receiver(receiver.position);
    uses_capture_maps = HAS_CAPTURE_MAPS != 0 && material.is_capture;
#endif
    float direct = compute_direct_light(receiver, receives_shadows);
    vec3 ray = get_view_direction(receiver.position), normal = faceforward(shading_normal, ray, shading_normal);
    vec3 light = compute_illumination(direct, normal);
#if MESH_FACES
    light = material.is_untextured ? compute_face_light(direct, normal) : light;
#endif
#if MESH_REFLECTIONS
    light -= min(ambient_color, light) * (1.0 - material.occlusion) * mix(0.8, 0.5, direct);
    vec3 lit_color = add_reflections(color * light, color, material, direct, normal, ray);
    // The emitted fraction is linear, and sRGB is nearly its square root.
    lit_color = sqrt(lit_color * lit_color * (1.0 - material.emission) + color * color * material.emission);
    return normal == vec3(0.0) ? color * light : lit_color;
#else
    return color * light;
#endif
}
