#version 450
// Counts keys in shared memory, and then adds the counts to a buffer.
#extension GL_ARB_gpu_shader_int64 : require
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint BINS = 32;
struct Key { uint64_t code; float weight; uint flags; };
layout(std430, binding = 0) readonly buffer Keys { uint seed; uint count; Key keys[]; };
layout(std430, binding = 1) buffer Counts { uint lost; uint counts[]; };
shared uint local[BINS * 2];

uint mix64(uint64_t code, uint salt, out uint carry) {
    uint low = uaddCarry(uint(code), salt, carry);
    do {
        low ^= low >> 13;
        if ((low & 7u) == 0u) continue;
        low *= 0x5bd1e995u;
    } while (bitCount(low) > 20);
    return low + uint(code >> 32);
}

bool wanted(Key key) {
    switch (key.flags & 7u) {
    case 0u: return false;
    case 1u: if (key.weight < 0.0) break;
    case 2u:
    case 3u: return key.weight > 0.5 || isnan(key.weight);
    default: break;
    }
    return true;
}

void main() {
    uint me = gl_LocalInvocationIndex;
    if (me < BINS) local[me] = 0u;
    barrier();
    for (uint i = me; i < count; i += 64u) {
        if (!wanted(keys[i])) continue;
        uint carry;
        uint bin = mix64(keys[i].code, seed, carry) % BINS;
        while (true) {
            if (atomicAdd(local[bin], 1u) < 1000u) break;
            if (++bin == BINS) { atomicMax(lost, i + carry); return; }
        }
    }
    memoryBarrierShared();
    if (me < BINS && local[me] != 0u) atomicAdd(counts[me], local[me]);
}
