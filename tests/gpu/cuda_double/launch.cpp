// Runs a kernel's threads, with their barriers, their warps' exchanges and their memory.
#include "arithmetic.h"
#include "ptx.h"

namespace {

constexpr uint8_t GARBAGE = 0xCD;
constexpr long TURN = 1 << 16;  // A thread that spins lets the others run after so many steps.

// `mov` packs a vector into one register, or unpacks it.
void move_vector(const Instruction &in, u64 *registers) {
  int each = in.type.bits / in.vector_length;
  u64 &whole = registers[in.vector_start ? in.operands.front() : in.operands.back()], packed = 0;
  for (int n = 0; n < in.vector_length; n++) {
    u64 &part = registers[in.operands[in.vector_start + n]];
    if (in.vector_start)
      packed |= extended(part, {'u', each}) << n * each;
    else
      part = whole >> n * each;
  }
  if (in.vector_start) whole = packed;
}

// Returns the lane that a shuffle reads.
int source_lane(const Instruction &in, int lane, int operand, int control) {
  int segment = control >> 8 & 31, first = lane & segment, last = first | (control & 31 & ~segment);
  operand &= 31;
  if (in.has(m_up)) return lane - operand >= last ? lane - operand : lane;
  int source = in.has(m_down)   ? lane + operand
               : in.has(m_bfly) ? lane ^ operand
                                : first | (operand & ~segment);
  return source <= last ? source : lane;
}

}  // namespace

Launch::Launch(const Kernel &kernel, std::array<u64, 3> grid, unsigned threads,
               std::vector<u64> params, GlobalMemory global)
    : kernel_(kernel),
      grid_(grid),
      blocks_left_(grid[0] * grid[1] * grid[2]),
      params_(std::move(params)),
      global_(std::move(global)),
      threads_(threads) {}

bool Launch::advance(long &fuel) {
  while (fuel > 0) {
    bool goes_on = false;
    for (Thread &thread : threads_) {
      if (thread.state == READY) run(thread, fuel);
      goes_on |= thread.state == READY;
    }
    for (unsigned first = 0; first < threads_.size(); first += WARP) goes_on |= exchange(first);
    if (goes_on || pass_barrier()) continue;
    if (!blocks_left_) return true;
    begin_block();
  }
  return false;
}

void Launch::begin_block() {
  u64 block = --blocks_left_;
  shared_.assign(kernel_.shared_bytes, GARBAGE);
  for (size_t n = 0; n < threads_.size(); n++) {
    Thread &thread = threads_[n];
    if (thread.registers.empty()) thread.registers = kernel_.registers;
    thread.local.assign(kernel_.local_bytes, GARBAGE);
    thread.state = READY, thread.next = 0;
    u64 *special = thread.registers.data();
    special[TID] = n, special[NTID] = threads_.size(), special[LANEID] = n % WARP;
    special[CTAID_X] = block % grid_[0];
    special[CTAID_Y] = block / grid_[0] % grid_[1];
    special[CTAID_Z] = block / grid_[0] / grid_[1];
  }
}

void Launch::run(Thread &thread, long &fuel) {
  u64 *r = thread.registers.data();
  long steps = 0;
  while (thread.state == READY && steps++ < TURN) {
    const Instruction &in = kernel_.code.at(thread.next++);
    if (in.guard >= 0 && bool(r[in.guard] & 1) == in.guard_is_negated) continue;
    auto value = [&](size_t n) { return n < in.operands.size() ? r[in.operands[n]] : 0; };
    switch (in.opcode) {
      case op_ld: case op_st: case op_atom: case op_red: access(thread, in); break;
      case op_bra: thread.next = in.targets[0]; break;
      case op_brx: thread.next = in.targets.at(uint32_t(value(0))); break;
      case op_ret: case op_exit: thread.state = ENDED; break;
      case op_trap: throw Fault{Fault::OTHER, "a trap"};
      case op_bar: thread.state = in.has(m_warp) ? AT_EXCHANGE : AT_BARRIER; break;
      case op_shfl: case op_vote: thread.state = AT_EXCHANGE; break;
      case op_fence: case op_membar: break;
      case op_mov: case op_cvta:
        if (in.vector_length > 1)
          move_vector(in, r);
        else
          r[in.operands[0]] = value(1);
        break;
      case op_selp: r[in.operands[0]] = value(value(3) & 1 ? 1 : 2); break;
      case op_cvt: r[in.operands[0]] = converted(in, value(1)); break;
      default:
        r[in.operands[0]] = in.type.kind == 'f'
                                ? on_floats(in, value(1), value(2), value(3))
                                : on_integers(in, value(1), value(2), value(3), value(4), r[CARRY]);
    }
  }
  fuel -= steps;
}

// Completes a shuffle or a vote, once every lane that it names has come to it or has ended.
bool Launch::exchange(unsigned first_lane) {
  Thread *warp = &threads_[first_lane];
  int lanes = std::min<int>(WARP, threads_.size() - first_lane);
  for (int leader = 0; leader < lanes; leader++) {
    if (warp[leader].state != AT_EXCHANGE) continue;
    const Instruction &in = kernel_.code[warp[leader].next - 1];
    auto value = [&](int lane, int n) { return warp[lane].registers[in.operands[n]]; };
    uint32_t named = value(leader, in.operands.size() - 1), present = 0, absent = 0, votes = 0;
    for (int lane = 0; lane < lanes; lane++) {
      bool is_here = warp[lane].state == AT_EXCHANGE && warp[lane].next == warp[leader].next;
      if (warp[lane].state != ENDED) (is_here ? present : absent) |= named & 1u << lane;
      if (is_here && in.opcode == op_vote) votes |= named & (value(lane, 1) & 1) << lane;
    }
    if (!(present >> leader & 1)) throw Fault{Fault::OTHER, "a lane is not named in " + in.text};
    if (absent) continue;
    u64 results[WARP];
    for (int lane = 0; lane < lanes; lane++) {
      results[lane] = in.has(m_any) ? votes != 0 : in.has(m_all) ? votes == present : votes;
      if (in.opcode != op_shfl) continue;
      int source = source_lane(in, lane, value(lane, 2), value(lane, 3));
      results[lane] = present >> source & 1 ? value(source, 1) : 0xCDCDCDCD;
    }
    for (int lane = 0; lane < lanes; lane++) {
      if (!(present >> lane & 1)) continue;
      if (in.opcode != op_bar) warp[lane].registers[in.operands[0]] = results[lane];
      warp[lane].state = READY;
    }
    return true;
  }
  return false;
}

// No thread can run. Returns false if all have ended.
bool Launch::pass_barrier() {
  const Thread &first = threads_[0];
  for (const Thread &thread : threads_) {
    if (thread.state == AT_EXCHANGE) throw Fault{Fault::OTHER, "a warp waits for ever"};
    if (thread.state != first.state || (first.state == AT_BARRIER && thread.next != first.next))
      throw Fault{Fault::OTHER, "some threads of a block miss a barrier"};
  }
  if (first.state == ENDED) return false;
  for (Thread &thread : threads_) thread.state = READY;
  return true;
}

void Launch::access(Thread &thread, const Instruction &in) {
  auto operand = [&](int n) -> u64 & { return thread.registers[in.operands[n]]; };
  int count = in.vector_length, size = in.type.bits / 8;
  int where = in.opcode == op_ld ? count : in.opcode == op_atom;
  Access kind = in.opcode != op_ld ? Access::WRITE
                : in.has(m_nc)     ? Access::READ_ONLY_CACHE
                                   : Access::READ;
  uint8_t *place = locate(thread, in, operand(where) + in.offset, count * size, kind);
  for (int n = 0; n < count; n++, place += size) {
    u64 old = 0;
    memcpy(&old, place, size);
    if (in.opcode == op_st) {
      memcpy(place, &operand(1 + n), size);
    } else if (in.opcode != op_ld) {
      u64 result = updated(in, old, operand(where + 1), operand(in.operands.size() - 1));
      memcpy(place, &result, size);
    }
    if (where) operand(n) = extended(old, in.type);
  }
}

uint8_t *Launch::locate(Thread &thread, const Instruction &in, u64 address, size_t size,
                        Access access) {
  if (address & (size - 1)) throw Fault{Fault::ALIGNMENT, in.text};
  Space space = Space(std::min<u64>(address >> WINDOW_BITS, GLOBAL));
  bool is_table = space == TABLES && access != Access::WRITE;
  if (in.space != GENERIC && in.space != space && !is_table) throw Fault{Fault::ADDRESS, in.text};
  auto within = [&](const auto &memory) {
    u64 offset = address - (space << WINDOW_BITS);
    if (offset + size > memory.size() * sizeof memory[0]) throw Fault{Fault::ADDRESS, in.text};
    return (uint8_t *)memory.data() + offset;
  };
  if (space == SHARED) return within(shared_);
  if (space == LOCAL) return within(thread.local);
  if (space == PARAMS) return within(params_);
  return is_table ? within(kernel_.tables) : global_(address, size, access);
}
