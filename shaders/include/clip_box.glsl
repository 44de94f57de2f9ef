// Tests positions against the clip volume. See viewer/render/styling.py.
#include "view.glsl"

#ifdef CLIP_BOX
uniform vec4 clip_box[3];
#endif

// `box` holds the rows of a transform from view space to the cube from -1 to 1.
bool is_in_box(vec3 position, vec4 box[3]) {
    EXACT vec3 distances = abs(vec4(position, 1.0) * mat3x4(box[0], box[1], box[2]));
    return max(distances.x, max(distances.y, distances.z)) <= 1.0;
}
