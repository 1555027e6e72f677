// The instructions that turn values into a value, as the manual of PTX defines them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ptx.h"

// A register's bits beyond those of an instruction's type do not count.
inline u64 extended(u64 x, Type type) {
  int spare = 64 - type.bits;
  return type.kind == 's' ? u64(i64(x << spare) >> spare) : x << spare >> spare;
}

template <class To, class From>
To reinterpreted(From from) {
  To to{};
  memcpy(&to, &from, std::min(sizeof to, sizeof from));
  return to;
}

inline double real(u64 x, int bits) {
  if (bits == 64) return reinterpreted<double>(x);
  return bits == 32 ? reinterpreted<float>(x) : float(reinterpreted<_Float16>(x));
}

// A double has so many more digits that a second rounding of + - * / and sqrt does no harm.
template <class Number>
u64 rounded(Number x, int bits) {
  if (bits == 64) return reinterpreted<u64>(double(x));
  return bits == 32 ? reinterpreted<u64>(float(x)) : reinterpreted<u64>(_Float16(double(x)));
}

template <class Number>
bool compared(const Instruction &in, Number a, Number b) {
  bool is_unordered = a != a || b != b;
  switch (__builtin_ctzll(in.modifiers)) {
    case m_eq: return a == b;
    case m_ne: return a < b || a > b;
    case m_lt: case m_lo: return a < b;
    case m_le: return a <= b;
    case m_gt: case m_hi: return a > b;
    case m_ge: return a >= b;
    case m_equ: return is_unordered || a == b;
    case m_neu: return a != b;
    case m_ltu: return !(a >= b);
    case m_leu: return !(a > b);
    case m_gtu: return !(a <= b);
    case m_geu: return !(a < b);
    default: return is_unordered == in.has(m_nan);
  }
}

inline u64 converted(const Instruction &in, u64 x) {
  Type to = in.type;
  if (in.source.kind != 'f') {
    x = extended(x, in.source);
    if (to.kind != 'f') return extended(x, to);
    return in.source.kind == 's' ? rounded(i64(x), to.bits) : rounded(x, to.bits);
  }
  double value = real(x, in.source.bits);
  if (in.has(m_rni)) value = std::nearbyint(value);
  if (in.has(m_rzi)) value = std::trunc(value);
  if (in.has(m_rmi)) value = std::floor(value);
  if (in.has(m_rpi)) value = std::ceil(value);
  if (to.kind == 'f') return rounded(value, to.bits);
  int digits = to.bits - (to.kind == 's');
  double limit = std::ldexp(1, digits), least = to.kind == 's' ? -limit : 0;
  if (std::isnan(value)) return in.source.bits == 64 || to.bits == 64 ? u64{1} << (to.bits - 1) : 0;
  if (value >= limit) return ~u64{0} >> (64 - digits);
  return to.kind == 's' ? u64(i64(std::max(value, least))) : u64(std::max(value, least));
}

inline u64 on_floats(const Instruction &in, u64 x, u64 y, u64 z) {
  int bits = in.type.bits;
  u64 sign = u64{1} << (bits - 1);
  double a = real(x, bits), b = real(y, bits);
  switch (in.opcode) {
    case op_add: return rounded(a + b, bits);
    case op_sub: return rounded(a - b, bits);
    case op_mul: return rounded(a * b, bits);
    case op_div: return rounded(a / b, bits);
    case op_rcp: return rounded(1 / a, bits);
    case op_sqrt: return rounded(std::sqrt(a), bits);
    case op_min: return rounded(std::fmin(a, b), bits);
    case op_max: return rounded(std::fmax(a, b), bits);
    case op_neg: return x ^ sign;
    case op_abs: return x & (sign - 1);
    case op_copysign: return (x & sign) | (y & (sign - 1));
    case op_setp: return compared(in, a, b);
    case op_fma:
      return rounded(bits == 32 ? fmaf(a, b, real(z, bits)) : fma(a, b, real(z, bits)), bits);
    default: throw Fault{Fault::OTHER, "the double lacks " + in.text};
  }
}

inline u64 bit_field(u64 x, unsigned start, unsigned length, Type type) {
  if (!length) return 0;
  if (start >= unsigned(type.bits)) return type.kind == 's' ? i64(x) >> 63 : 0;
  return extended(x >> start, {type.kind, int(std::min(length, type.bits - start))});
}

inline u64 permuted(u64 bytes, u64 picks) {
  u64 result = 0;
  for (int n = 0; n < 4; n++, picks >>= 4) {
    int8_t byte = bytes >> 8 * (picks & 7);
    result |= u64(uint8_t(picks & 8 ? byte >> 7 : byte)) << 8 * n;
  }
  return result;
}

inline u64 on_integers(const Instruction &in, u64 x, u64 y, u64 z, u64 w, u64 &carry) {
  Type type = in.type;
  unsigned bits = type.bits, count = y;
  bool is_signed = type.kind == 's';
  u64 a = extended(x, type), b = extended(y, type);
  auto exact = [&](u64 v) { return is_signed ? __int128(i64(v)) : __int128(v); };
  switch (in.opcode) {
    case op_add: case op_sub: case op_addc: case op_subc: {
      __int128 first = extended(x, {'u', type.bits}), second = extended(y, {'u', type.bits});
      if (in.opcode == op_addc || in.opcode == op_subc) second += carry;
      first += in.opcode == op_add || in.opcode == op_addc ? second : -second;
      if (in.has(m_cc)) carry = first >> bits & 1;
      return first;
    }
    case op_mul: case op_mad: {
      u64 product = in.has(m_hi) ? u64((unsigned __int128)exact(a) * exact(b) >> bits) : a * b;
      return in.opcode == op_mad ? product + z : product;
    }
    case op_div: return b ? exact(a) / exact(b) : -1;
    case op_rem: return b ? exact(a) % exact(b) : -1;
    case op_neg: return -a;
    case op_abs: return i64(a) < 0 ? -a : a;
    case op_min: return std::min(exact(a), exact(b));
    case op_max: return std::max(exact(a), exact(b));
    case op_and: return a & b;
    case op_or: return a | b;
    case op_xor: return a ^ b;
    case op_not: return ~a;
    case op_shl: return count < bits ? a << count : 0;
    case op_shr: return exact(a) >> std::min(count, bits);
    case op_shf: {
      count = in.has(m_clamp) ? std::min(unsigned(z), 32u) : z & 31;
      return in.has(m_l) ? (b << 32 | a) << count >> 32 : (b << 32 | a) >> count;
    }
    case op_bfe: return bit_field(a, uint8_t(y), uint8_t(z), type);
    case op_bfi: {
      u64 ones = uint8_t(w) < 64 ? (u64{1} << uint8_t(w)) - 1 : ~u64{0};
      return uint8_t(z) < bits ? (b & ~(ones << uint8_t(z))) | (a & ones) << uint8_t(z) : b;
    }
    case op_prmt: return permuted(b << 32 | a, z);
    case op_clz: return a ? __builtin_clzll(a) - (64 - bits) : bits;
    case op_popc: return __builtin_popcountll(a);
    case op_brev: return __builtin_bitreverse64(a) >> (64 - bits);
    case op_setp: return is_signed ? compared(in, i64(a), i64(b)) : compared(in, a, b);
    default: throw Fault{Fault::OTHER, "the double lacks " + in.text};
  }
}

// Returns what an atomic instruction leaves in memory.
inline u64 updated(const Instruction &in, u64 old, u64 value, u64 replacement) {
  Type type = in.type;
  old = extended(old, type), value = extended(value, type);
  bool is_less = type.kind == 's' ? i64(value) < i64(old) : value < old;
  if (in.has(m_add) && type.kind == 'f')
    return rounded(real(old, type.bits) + real(value, type.bits), type.bits);
  if (in.has(m_add)) return old + value;
  if (in.has(m_and)) return old & value;
  if (in.has(m_or)) return old | value;
  if (in.has(m_xor)) return old ^ value;
  if (in.has(m_min)) return is_less ? value : old;
  if (in.has(m_max)) return is_less ? old : value;
  if (in.has(m_cas)) return old == value ? replacement : old;
  return value;
}
