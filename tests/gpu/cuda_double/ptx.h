// A PTX kernel, decoded, and one launch of it on the CPU.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

using u64 = uint64_t;
using i64 = int64_t;

// Each of these spaces has a window among the generic addresses, so `cvta` changes nothing.
enum Space : u64 { GENERIC, SHARED, LOCAL, TABLES, PARAMS, GLOBAL };
constexpr int WINDOW_BITS = 28;
constexpr int WARP = 32;

// A thread's first registers are these. Its literals are registers too.
enum Special { TID, CTAID_X, CTAID_Y, CTAID_Z, NTID, LANEID, CARRY, SPECIALS };

#define OPCODES(X)                                                                                \
  X(mov) X(cvta) X(cvt) X(ld) X(st) X(atom) X(red) X(add) X(sub) X(addc) X(subc) X(mul) X(mad)    \
  X(fma) X(div) X(rem) X(rcp) X(sqrt) X(neg) X(abs) X(min) X(max) X(copysign) X(and) X(or) X(xor) \
  X(not) X(shl) X(shr) X(shf) X(bfe) X(bfi) X(prmt) X(clz) X(popc) X(brev) X(setp) X(selp) X(bra) \
  X(brx) X(ret) X(exit) X(trap) X(bar) X(shfl) X(vote) X(fence) X(membar)
#define MODIFIERS(X)                                                                              \
  X(rn) X(rni) X(rzi) X(rmi) X(rpi) X(lo) X(hi) X(wide) X(cc) X(nc) X(eq) X(ne) X(lt) X(le) X(gt) \
  X(ge) X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) X(num) X(nan) X(l) X(r) X(wrap) X(clamp) X(add) \
  X(min) X(max) X(and) X(or) X(xor) X(exch) X(cas) X(warp) X(up) X(down) X(bfly) X(idx) X(ballot) \
  X(any) X(all)
#define OPCODE(name) op_##name,
#define MODIFIER(name) m_##name,
enum Opcode { OPCODES(OPCODE) };
enum Modifier { MODIFIERS(MODIFIER) };

struct Type {
  char kind = 0;  // 'b', 'u', 's' or 'f'. A predicate is an unsigned integer of one bit.
  int bits = 64;
};

struct Instruction {
  Opcode opcode;
  u64 modifiers = 0;
  Type type, source;  // Only `cvt` has a second type.
  Space space = GENERIC;
  int guard = -1;
  bool guard_is_negated = false;
  std::vector<int> operands;  // A vector in braces gives one for each element.
  int vector_start = 0, vector_length = 1;
  i64 offset = 0;  // It is added to the address.
  std::vector<int> targets;
  std::string text;

  bool has(Modifier which) const { return modifiers >> which & 1; }
};

struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<u64> registers;  // These are their first values.
  std::vector<uint8_t> tables;
  size_t parameters = 0, shared_bytes = 0, local_bytes = 0;
  unsigned max_threads = 1024;
};

// Throws std::runtime_error for what it does not know, and for what PTX does not define exactly.
Kernel parse(const std::string &text);

// What a GPU reports as a sticky error.
struct Fault {
  enum Kind { ADDRESS, ALIGNMENT, OTHER } kind;
  std::string what;
};

enum class Access { READ, READ_ONLY_CACHE, WRITE };
// Returns where bytes of the device's memory are kept, or throws a Fault.
using GlobalMemory = std::function<uint8_t *(u64 address, size_t size, Access)>;

// Blocks run one after another, last first. A thread runs until it must wait for others.
class Launch {
 public:
  Launch(const Kernel &kernel, std::array<u64, 3> grid, unsigned threads, std::vector<u64> params,
         GlobalMemory global);
  // Runs until the end, and returns true, or until the fuel is used up. May throw a Fault.
  bool advance(long &fuel);

 private:
  enum State { READY, AT_BARRIER, AT_EXCHANGE, ENDED };
  struct Thread {
    State state = ENDED;
    size_t next = 0;
    std::vector<u64> registers;
    std::vector<uint8_t> local;
  };

  void begin_block();
  void run(Thread &thread, long &fuel);
  bool exchange(unsigned first_lane);
  bool pass_barrier();
  void access(Thread &thread, const Instruction &in);
  uint8_t *locate(Thread &thread, const Instruction &in, u64 address, size_t size, Access access);

  const Kernel &kernel_;
  std::array<u64, 3> grid_;
  u64 blocks_left_;
  std::vector<u64> params_;
  GlobalMemory global_;
  std::vector<Thread> threads_;
  std::vector<uint8_t> shared_;
};
