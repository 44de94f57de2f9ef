// Transforms an instanced mesh vertex to view space and clip space.
#include "mesh.glsl"

uniform float clip_near;

in vec3 position;
in vec4 normal;
in vec2 uv;
in vec4 color;
in vec4 instance_x;
in vec4 instance_y;
in vec4 instance_z;

out vec3 view_position;
out vec3 world_normal;
out vec2 texture_coordinates;
out vec4 linear_color;

#if MATERIAL_MAPS
in vec4 first_map_uvs;
in vec4 second_map_uvs;
out vec4 map_coordinates[2];
#endif

void main() {
#if IS_PLAIN
    vec3 offset = position;
    world_normal = normal.xyz / 32767.0;
#else
    vec3 offset = vec4(position, 1.0) * mat3x4(instance_x, instance_y, instance_z);
    // The cofactor matrix keeps a normal perpendicular to its surface under any scale.
    vec3 x = instance_x.xyz, y = instance_y.xyz, z = instance_z.xyz;
    world_normal = normal.xyz / 32767.0 * mat3(cross(y, z), cross(z, x), cross(x, y));
#endif
#ifdef LAYER_TRANSFORMS
    offset = draw_layer_transform * offset;
    world_normal = draw_layer_transform * world_normal;
#endif
    view_position = draw_origin + view_axes * offset;
    texture_coordinates = uv;
#if MATERIAL_MAPS
    map_coordinates[0] = first_map_uvs;
    map_coordinates[1] = second_map_uvs;
#endif
    linear_color = color / 65535.0;
    vec2 clip_xy = view_position.xy * view_scale * 2.0 / view_size;
#ifdef REVERSED_DEPTH
    gl_Position = vec4(clip_xy, clip_near, view_position.z);
#elif PERSPECTIVE
    // The fragment shader writes the depth, so z only has to clip at the near plane, and never at a far plane.
    gl_Position = vec4(clip_xy, 0.5 * view_position.z - 1.5 * clip_near, view_position.z);
#else
    gl_Position = vec4(clip_xy, 0.0, 1.0);
#endif
}
