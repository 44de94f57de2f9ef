// Samples the base color and the maps of a mesh fragment. See `MapType` in viewer/formats/meshes.py.
#include "color_space.glsl"
#include "mesh_material.glsl"
#include "sample.glsl"
#include "view.glsl"

// In an accumulated image, the jittered samples of a pixel spread over its footprint in the texture. Each of them
// then only has to filter its own part, which is anisotropic filtering at the cost of trilinear filtering.
const float MINOR_AXIS_SAMPLE_COUNT = 2.0, MAJOR_AXIS_SAMPLE_COUNT = 8.0;

vec4 sample_texture(sampler2D image, vec2 uv) {
#if !IS_JITTERED
    return texture(image, uv);
#elif HAS_ANISOTROPY
    return texture(image, uv, -log2(MINOR_AXIS_SAMPLE_COUNT));
#else
    vec2 size = vec2(textureSize(image, 0)), x = dFdx(uv) * size, y = dFdy(uv) * size;
    float major = sqrt(max(max(dot(x, x), dot(y, y)), 1e-12)), minor = abs(x.x * y.y - x.y * y.x) / major;
    return textureLod(image, uv, log2(max(minor / MINOR_AXIS_SAMPLE_COUNT, major / MAJOR_AXIS_SAMPLE_COUNT)));
#endif
}

#if MATERIAL_MAPS
uniform sampler2D metallic_roughness_map;
uniform sampler2D normal_map;
uniform sampler2D occlusion_map;
uniform sampler2D emissive_map;
// The strength of each map, which is zero for an absent one, and then the emissive factor. An absent map is white.
uniform vec4 map_factors[2];

in vec4 map_coordinates[2];

// Returns the normal map's world normal. The tangents follow from the screen-space derivatives of the position and
// of the texture coordinates (Mikkelsen, 2010), so they are right for any texture transform and mirrored island.
vec3 apply_normal_map(vec3 normal, vec3 position) {
    vec2 uv = map_coordinates[0].zw, uv_x = dFdx(uv), uv_y = dFdy(uv);
    vec3 offset = (sample_texture(normal_map, uv).xyz * 255.0 - 128.0) / 127.0;
    vec3 x = dFdx(position), y = dFdy(position);
    // The G-buffer has no sign for a normal, so the side that faces the camera is perturbed.
    normal = normalize(view_axes * normal);
    normal = faceforward(normal, get_view_direction(position), normal);
    float orientation = sign(uv_x.x * uv_y.y - uv_x.y * uv_y.x);
    vec3 tangent = (x * uv_y.y - y * uv_x.y) * orientation;
    // Green points up in the image, where v decreases.
    vec3 bitangent = (x * uv_y.x - y * uv_x.x) * orientation;
    tangent -= normal * dot(tangent, normal);
    tangent /= max(max(max(abs(tangent.x), abs(tangent.y)), abs(tangent.z)), 1e-30);
    tangent /= max(length(tangent), 1e-6);
    bitangent = cross(normal, tangent) * sign(dot(cross(normal, tangent), bitangent));
    vec3 perturbed = map_factors[0].y * (offset.x * tangent + offset.y * bitangent) + max(offset.z, 0.01) * normal;
    return normalize(perturbed) * view_axes;
}

// Applies the maps to the sRGB `color`, the world `normal` and `material`.
void apply_maps(vec3 position, inout vec3 color, inout vec3 normal, inout Material material) {
    normal = apply_normal_map(normal, position);
    vec4 metallic_roughness = sample_texture(metallic_roughness_map, map_coordinates[0].xy);
    material.metallic *= metallic_roughness.b;
    material.roughness *= metallic_roughness.g;
    material.occlusion = mix(1.0, sample_texture(occlusion_map, map_coordinates[1].xy).r, map_factors[0].z);
    vec3 emitted = to_linear(sample_texture(emissive_map, map_coordinates[1].zw).rgb) * map_factors[1].rgb;
    vec3 total = min(to_linear(color) + emitted, 1.0);
    material.emission = max(max(emitted.r, emitted.g), emitted.b) / max(max(max(total.r, total.g), total.b), 1e-6);
    color = to_srgb(total);
}
#endif
