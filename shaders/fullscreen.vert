// Emits one triangle that covers the viewport, on the far plane.
void main() {
#ifdef REVERSED_DEPTH
    const float FAR_Z = 0.0;
#else
    const float FAR_Z = 1.0;
#endif
    gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, FAR_Z, 1.0);
}
