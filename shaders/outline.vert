// Transforms a mesh vertex for the WIREFRAME, or else a line endpoint that is already in view space.
#include "view.glsl"

in vec3 position;
#if WIREFRAME
uniform vec3 mesh_origin;
uniform mat3 mesh_axes;  // From layer space to view space.
in vec4 instance_x;
in vec4 instance_y;
in vec4 instance_z;
#endif

out vec3 view_position;

void main() {
#if WIREFRAME
    view_position = mesh_origin + mesh_axes * (vec4(position, 1.0) * mat3x4(instance_x, instance_y, instance_z));
#else
    view_position = position;
#endif
    vec2 clip_xy = view_position.xy * view_scale * 2.0 / view_size;
#if PERSPECTIVE
    // Clipping a line very close to the camera would lose precision.
    gl_Position = vec4(clip_xy, 0.5 * view_position.z - 1.5 * 4096.0 * view_near, view_position.z);
#else
    gl_Position = vec4(clip_xy, 0.0, 1.0);
#endif
}
