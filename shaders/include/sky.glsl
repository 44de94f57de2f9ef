// Models the sky as a gradient with a glow around the sun, above a neutral backdrop. See viewer/render/sky.py.
// Directions are unit vectors in view space, and colors are sRGB.

uniform vec3 sun;
uniform vec3 up;
uniform float sun_intensity;
uniform vec3 ambient_color;
uniform vec3 zenith_color;
uniform vec3 horizon_color;
uniform vec3 glow_color;
uniform vec3 backdrop_color;

// `horizon_dip` is the sine of the angle by which the horizon is lowered.
vec3 get_sky_color(vec3 direction, float horizon_dip) {
    float height = dot(direction, up), sun_cosine = max(dot(direction, sun), 0.0);
    height += horizon_dip * (1.0 - height * height);
    // This is 1 at the horizon, and falls off toward the zenith and the nadir.
    float haze = 1.0 / (1.0 + abs(height) * (2.0 + 26.0 * abs(height)));
    vec3 color = mix(height > 0.0 ? zenith_color : backdrop_color, horizon_color, haze);
    float glow = sun_cosine * sun_cosine * sun_cosine;
    float halo = 0.004 / (1.004 - sun_cosine) * smoothstep(-0.03, 0.0, height);
    return mix(color, glow_color, min(0.7 * glow * glow * haze + halo, 1.0));
}

vec3 get_sky_color(vec3 direction) {
    return get_sky_color(direction, 0.0);
}
