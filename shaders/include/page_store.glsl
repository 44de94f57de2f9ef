// Reads the tile cache, whose layers of 256 pages are divided among textures. See viewer/gpu/page_store.py.
// GLSL 330 cannot index samplers, and an unused one may count against the limit, so each has its own condition.
TEXELS(2DArray, rg32ui) page_segment_0;
#ifdef SEGMENT_START_1
uniform usampler2DArray page_segment_1;
#endif
#ifdef SEGMENT_START_2
uniform usampler2DArray page_segment_2;
#endif
#ifdef SEGMENT_START_3
uniform usampler2DArray page_segment_3;
#endif
#ifdef SEGMENT_START_4
uniform usampler2DArray page_segment_4;
#endif
#ifdef SEGMENT_START_5
uniform usampler2DArray page_segment_5;
#endif
#ifdef SEGMENT_START_6
uniform usampler2DArray page_segment_6;
#endif
#ifdef SEGMENT_START_7
uniform usampler2DArray page_segment_7;
#endif

#define TRY_SEGMENT(segment, start) if (texel.z >= start) return texelFetch(segment, texel - ivec3(0, 0, start), 0).xy

uvec2 load_slot_texel(int slot, int index) {
    ivec3 texel = ivec3(index, slot & 255, slot >> 8);
#ifdef SEGMENT_START_7
    TRY_SEGMENT(page_segment_7, SEGMENT_START_7);
#endif
#ifdef SEGMENT_START_6
    TRY_SEGMENT(page_segment_6, SEGMENT_START_6);
#endif
#ifdef SEGMENT_START_5
    TRY_SEGMENT(page_segment_5, SEGMENT_START_5);
#endif
#ifdef SEGMENT_START_4
    TRY_SEGMENT(page_segment_4, SEGMENT_START_4);
#endif
#ifdef SEGMENT_START_3
    TRY_SEGMENT(page_segment_3, SEGMENT_START_3);
#endif
#ifdef SEGMENT_START_2
    TRY_SEGMENT(page_segment_2, SEGMENT_START_2);
#endif
#ifdef SEGMENT_START_1
    TRY_SEGMENT(page_segment_1, SEGMENT_START_1);
#endif
    return fetch(page_segment_0, texel).xy;
}
