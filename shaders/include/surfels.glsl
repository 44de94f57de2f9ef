// Defines a surfel: a large point as an ellipsoid that is flattened along its normal. A ray meets it where it is
// nearest to the center in the ellipsoid's metric. For a flat surfel that is on its tangent plane, and for a round one
// on a disc that faces the camera, so one formula covers ground, foliage and everything between them.
#include "view.glsl"

// A surfel occludes within one radius, and contributes to the blended surface within this many.
const float SUPPORT_RADII = 1.55;

uniform float min_blended_radius_px;

struct Surfel {
    vec3 center;  // In view space.
    float radius;
    vec3 normal;      // In view space, or zero.
    float thickness;  // The semi-axis along the normal, as a fraction of the radius.
};

struct SurfelHit {
    float depth;
    vec3 offset;  // From the center, in radii, with the ellipsoid stretched to a sphere.
    float incidence;  // The distance from the surface per unit of depth.
};

Surfel unpack_surfel(vec4 center_and_radius, vec4 normal_and_thickness) {
    return Surfel(center_and_radius.xyz, center_and_radius.w, normal_and_thickness.xyz, normal_and_thickness.w);
}

// Returns how fully a surfel of `radius_px` takes part in blending, which fades in as surfels grow.
float get_blend_fraction(float radius_px) {
    return smoothstep(1.0, 1.5, radius_px / min_blended_radius_px);
}

SurfelHit intersect_surfel(Surfel surfel, vec2 pixel) {
    vec3 position = unproject_pixel(pixel, surfel.center.z);
    vec3 ray = PERSPECTIVE != 0 ? position / position.z : vec3(0.0, 0.0, 1.0);
    vec3 offset = (position - surfel.center) / surfel.radius;
    vec3 stretch = surfel.normal * (1.0 / surfel.thickness - 1.0);
    offset += stretch * dot(surfel.normal, offset);
    ray += stretch * dot(surfel.normal, ray);
    float squared_length = dot(ray, ray), ray_parameter = -dot(offset, ray) / squared_length;
    offset += ray_parameter * ray;
    return SurfelHit(surfel.center.z + ray_parameter * surfel.radius, offset, surfel.thickness * sqrt(squared_length));
}

// Returns the minimum and the maximum pixel of `surfel`, enlarged to `radius`. It must be in front of the camera.
vec4 compute_surfel_bounds(Surfel surfel, float radius) {
    float flattening = 1.0 - surfel.thickness * surfel.thickness;
    vec3 variances = 1.0 - flattening * surfel.normal * surfel.normal;
#if PERSPECTIVE
    // The edges are the roots of a quadratic, which gives the planes through the camera that touch the ellipsoid.
    vec2 slopes = surfel.center.xy / surfel.center.z, covariances = -flattening * surfel.normal.xy * surfel.normal.z;
    float scale = radius / surfel.center.z, squared_scale = scale * scale;
    vec2 discriminants = variances.xy + slopes * (slopes * variances.z - 2.0 * covariances)
        + squared_scale * (covariances * covariances - variances.xy * variances.z);
    float pixel_scale = view_scale / (1.0 - squared_scale * variances.z);
    vec2 center = (slopes - squared_scale * covariances) * pixel_scale;
    vec2 extent = scale * sqrt(max(discriminants, 0.0)) * pixel_scale;
#else
    vec2 center = surfel.center.xy * view_scale, extent = radius * sqrt(variances.xy) * view_scale;
#endif
    return vec4(center - extent, center + extent) + 0.5 * view_size.xyxy;
}

// Returns the half extent of `surfel` along the depth axis, in radii.
float get_depth_extent(Surfel surfel) {
    return sqrt(1.0 - (1.0 - surfel.thickness * surfel.thickness) * surfel.normal.z * surfel.normal.z);
}
