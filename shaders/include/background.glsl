// Colors the pixels that show no data.
// Below the horizon, the backdrop darkens softly under the data. A gap in a scan, such as a wall or a lake, then has
// the tone of a shaded surface instead of the sky's, from every direction and without a search of nearby pixels.
#include "sky.glsl"
#include "view.glsl"

uniform vec4 background;
uniform float horizon_dip;
uniform float footprint_brightness;
uniform vec3 footprint_center;  // The center of the bottom face of the box around the data.
// The footprint is an octagon. Each row maps an offset from the center to -1 and 1 on two opposite sides.
uniform vec4 footprint_axes[4];

// An orthographic view has parallel rays, so its sky is that of a perspective view with this focal length in heights.
const float ORTHOGRAPHIC_SKY_FOCAL_LENGTH = 2.0;

// Returns the background with premultiplied alpha, for the camera ray from `origin` along `direction`.
vec4 get_background(vec3 origin, vec3 direction) {
#if SKY
    vec3 sky_direction = PERSPECTIVE != 0 ? direction
        : normalize(vec3((gl_FragCoord.xy - 0.5 * view_size) / view_size.y, ORTHOGRAPHIC_SKY_FOCAL_LENGTH));
    vec3 color = get_sky_color(sky_direction, horizon_dip);
    float disc = smoothstep(0.99988, 0.99993, dot(sky_direction, sun)) * step(0.0, dot(sky_direction, up));
    color = mix(color, vec3(1.0, 0.99, 0.95), disc * float(PERSPECTIVE));

    float descent = -dot(direction, up), height = dot(origin - footprint_center, up);
    vec4 offset = vec4(origin + direction * max(height, 0.0) / max(descent, 1e-6) - footprint_center, 1.0);
    mat4 axes = mat4(footprint_axes[0], footprint_axes[1], footprint_axes[2], footprint_axes[3]);
    vec4 outside = max(abs(offset * axes) - 0.78, 0.0);
    float coverage = (1.0 - smoothstep(0.0, 0.36, length(outside))) * smoothstep(0.0, 0.05, descent);
    // A city's shadows need a light ground.
    return vec4(SHADOW_CATCHER != 0 ? color : mix(color, footprint_brightness * backdrop_color, coverage), 1.0);
#else
    return vec4(background.rgb * background.a, background.a);
#endif
}
