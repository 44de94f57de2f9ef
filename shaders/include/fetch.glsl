// Defines fetch() for the textures that TEXELS declares. Every shader starts with it. See viewer/gpu/shaders.py.
#if USES_IMAGE_LOAD
#define fetch(source, texel) imageLoad(source, texel)
#else
#define fetch(source, texel) texelFetch(source, texel, 0)
#endif
