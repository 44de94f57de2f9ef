// Declares the data of one mesh draw call. See viewer/render/meshes.py.
#include "view.glsl"

#ifdef LAYER_TRANSFORMS
#define DRAW_DATA_LENGTH 6
// The rotation and uniform scale from layer space to world space.
#define draw_layer_transform transpose(mat3(draw_data[3].xyz, draw_data[4].xyz, draw_data[5].xyz))
#else
#define DRAW_DATA_LENGTH 3
#endif

uniform vec4 draw_data[DRAW_DATA_LENGTH];

#define draw_origin draw_data[0].xyz
#define draw_alpha_cutoff draw_data[0].w
#define draw_stencil_id uint(draw_data[1].x)
#define draw_stencil_end uint(draw_data[1].y)
#define draw_receives_shadows (draw_data[1].z != 0.0)
#define draw_is_lit (draw_data[1].w != 0.0)
#define draw_palette_index draw_data[2].x
#define draw_metallic draw_data[2].y
#define draw_roughness draw_data[2].z
#define draw_is_untextured (draw_data[2].w == 1.0)
#define draw_is_capture (draw_data[2].w == 2.0)
