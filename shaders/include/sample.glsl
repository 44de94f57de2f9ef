// Identifies the frame among those that are accumulated into one image. See viewer/render/accumulation.py.
// IS_JITTERED is whether it is not the first, which is the only one in motion.
#ifndef IS_JITTERED
#define IS_JITTERED 0
#endif

uniform int sample_index;
uniform vec2 sample_disc;  // A position in the unit disc, evenly spread over the samples. It is zero for the first.
