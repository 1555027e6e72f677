#version 450
// Moves a vertex by up to four bones, and by a wave.
struct Bone { mat4 pose; vec4 tint; };
layout(std140, binding = 0) uniform Rig { mat4 camera; float time; Bone bones[16]; } rig;
layout(push_constant) uniform Style { int wave; float height; } style;
layout(location = 0) in vec3 position;
layout(location = 1) in ivec4 joints;
layout(location = 2) in vec4 weights;
layout(location = 0) out Varyings { vec4 tint; mat3 frame; } next;
const float harmonics[3] = float[3](1.0, 0.5, 0.25);

float lift(vec2 at) {
    float sum = 0.0;
    switch (style.wave) {
    case 1:
        for (int k = 0; k < 3; k++) sum += harmonics[k] * sin(at.x * float(k + 1) + rig.time);
        break;
    case 2:
        sum = mod(at.x + at.y, 2.0);
    case 3:
        sum -= floor(rig.time);
        break;
    }
    return sum * style.height;
}

void main() {
    mat4 pose = mat4(0.0);
    next.tint = vec4(0.0);
    for (int j = 0; j < 4; j++) {
        if (weights[j] == 0.0) continue;
        Bone bone = rig.bones[joints[j] & 15];
        pose += bone.pose * weights[j];
        next.tint += bone.tint;
    }
    vec4 world = pose * vec4(position, 1.0);
    world.y += lift(world.xz);
    next.frame = transpose(inverse(mat3(pose)));
    gl_Position = rig.camera * world;
}
