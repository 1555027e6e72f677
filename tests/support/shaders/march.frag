#version 450
// Marches a ray through a field of spheres and boxes.
struct Shape { vec3 centre; float size; int kind; };
layout(std140, binding = 0) uniform World { mat3 view; vec3 eye; int steps; Shape shapes[6]; };
layout(binding = 1) uniform textureCube sky;
layout(binding = 2) uniform sampler smoothly;
layout(binding = 3) uniform sampler2DShadow shadow;
layout(location = 0) in vec2 screen;
layout(location = 0) out vec4 colour;

float distanceTo(Shape shape, vec3 p) {
    vec3 d = p - shape.centre;
    if (shape.kind == 0) return length(d) - shape.size;
    return length(max(abs(d) - shape.size, 0.0));
}

float field(vec3 p, inout int nearest) {
    float best = 1e9;
    for (int i = 0; i < 6; i++) {
        float d = distanceTo(shapes[i], p);
        if (d < best) { best = d; nearest = i; }
    }
    return best;
}

void main() {
    vec3 ray = normalize(view * vec3(screen, 1.0));
    float edge = fwidth(screen.x);
    float t = 0.0;
    int hit = -1;
    for (int s = 0; s < steps; s++) {
        float d = field(eye + t * ray, hit);
        if (d < edge) break;
        t += d;
        if (t > 100.0) {
            if (ray.y < -0.9) discard;
            colour = textureLod(samplerCube(sky, smoothly), ray, 0.0);
            return;
        }
    }
    vec3 p = eye + t * ray;
    float lit = hit >= 0 && t > 0.0 ? textureOffset(shadow, p, ivec2(1, 0)) : 0.0;
    colour = vec4(vec3(lit / (1.0 + t)), 1.0);
    gl_FragDepth = t / 100.0;
}
