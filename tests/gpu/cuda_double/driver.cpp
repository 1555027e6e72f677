// The part of libcuda that Tilery uses, with two devices. NVIDIA's header checks the signatures.
//
// Nothing runs until it is waited for, and then only what the wait depends on. So a missing wait,
// or a missing order between streams, gives a wrong result every time.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stdexcept>

#include "ptx.h"

// Everything in a stream up to some command.
struct Position {
  CUstream stream;
  u64 commands;
};

struct Command {
  std::vector<Position> after;
  std::function<bool(long &fuel)> advance;  // It returns whether the command has ended.
};

struct CUstream_st {
  CUcontext context;
  bool is_blocking;  // It is ordered with the legacy stream.
  std::deque<Command> waiting;
  u64 done = 0;

  Position end() { return {this, done + waiting.size()}; }
};

struct CUevent_st {
  CUcontext context;
  Position recorded{};
};

struct CUctx_st {
  int retained = 0;
  CUresult fault = CUDA_SUCCESS;
  size_t allocated = 0;
  CUstream_st legacy{this, true}, per_thread{this, true};
  std::vector<CUstream> streams{&legacy, &per_thread};
};

struct CUfunc_st {
  CUcontext context;
  Kernel kernel;
};

struct CUmod_st : CUfunc_st {};

namespace {

constexpr int DEVICES = 2;
constexpr size_t MEMORY = size_t{1} << 30, PAGE = 4096;
constexpr size_t LARGEST_WATCHED = 1 << 20;  // Larger blocks get no garbage and no marks.
constexpr size_t QUEUE_DEPTH = 1024;         // A launch waits while so many commands are waiting.
constexpr long SLICE = 1 << 22;              // One look at a stream runs so many instructions.
constexpr u64 MAX_GRID[] = {(1u << 31) - 1, 65535, 65535};

// The host cannot touch a device's address, since the bytes are kept elsewhere.
struct Block {
  u64 address;
  size_t size;
  uint8_t *bytes;
  CUcontext context;
  bool is_host;
  u64 marked_by = 0;  // In this launch, each byte had the kinds of access that `marks` says.
  std::vector<uint8_t> marks;
};

struct Driver {
  std::mutex lock;
  pid_t process = 0;
  CUctx_st contexts[DEVICES];
  std::map<u64, Block> blocks;
  std::set<const void *> handles;
  u64 launches = 0;
};

Driver &driver = *new Driver;  // It is never destroyed, since threads may call during the exit.
thread_local std::vector<CUcontext> context_stack;

void require(bool holds, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) throw otherwise;
}

// Runs the body of one function of the API.
CUresult api(const std::function<void()> &body) {
  if (driver.process != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  std::lock_guard<std::mutex> held(driver.lock);
  try {
    body();
  } catch (CUresult status) {
    return status;
  }
  return CUDA_SUCCESS;
}

CUcontext current() {
  require(!context_stack.empty() && context_stack.back()->retained, CUDA_ERROR_INVALID_CONTEXT);
  require(!context_stack.back()->fault, context_stack.back()->fault);
  return context_stack.back();
}

CUcontext primary(CUdevice device) {
  require(0 <= device && device < DEVICES, CUDA_ERROR_INVALID_DEVICE);
  return &driver.contexts[device];
}

template <class Handle>
Handle made(Handle handle) {
  driver.handles.insert(handle);
  return handle;
}

template <class Handle>
Handle valid(Handle handle) {
  require(driver.handles.count(handle), CUDA_ERROR_INVALID_HANDLE);
  return handle;
}

CUstream stream_of(CUstream handle) {
  if (!handle || handle == CU_STREAM_LEGACY) return &current()->legacy;
  return handle == CU_STREAM_PER_THREAD ? &current()->per_thread : valid(handle);
}

Block *block_at(u64 address, size_t size = 1) {
  auto after = driver.blocks.upper_bound(address);
  Block *block = after == driver.blocks.begin() ? nullptr : &std::prev(after)->second;
  return block && address - block->address + size <= block->size ? block : nullptr;
}

uint8_t *bytes_at(u64 address, size_t size) {
  Block *block = block_at(address, size);
  require(block);
  return block->bytes + (address - block->address);
}

// Returns whether the position has been reached.
bool advance(Position goal, long &fuel) {
  CUstream stream = goal.stream;
  while (stream && stream->done < goal.commands) {
    require(!stream->context->fault, stream->context->fault);
    Command &command = stream->waiting.front();
    for (Position earlier : command.after)
      if (!advance(earlier, fuel)) return false;
    try {
      if (!command.advance(fuel)) return false;
    } catch (const Fault &fault) {
      fprintf(stderr, "The CUDA double met a fault: %s\n", fault.what.c_str());
      CUresult errors[] = {CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_MISALIGNED_ADDRESS,
                           CUDA_ERROR_LAUNCH_FAILED};
      throw stream->context->fault = errors[fault.kind];
    }
    stream->waiting.pop_front();
    stream->done++;
  }
  return true;
}

bool look(Position goal) {
  long fuel = SLICE;
  return advance(goal, fuel);
}

void wait(Position goal) {
  while (!look(goal)) {
    driver.lock.unlock();
    driver.lock.lock();
  }
}

void wait_for_all(CUcontext context) {
  for (CUstream stream : std::vector<CUstream>(context->streams)) wait(stream->end());
}

// Returns what a new command in the stream would have to wait for.
std::vector<Position> before_next(CUstream stream) {
  std::vector<Position> found;
  CUstream legacy = &stream->context->legacy;
  for (CUstream other : stream->context->streams) {
    bool is_implied = stream->is_blocking && other->is_blocking && (stream == legacy || other == legacy);
    if ((other == stream || is_implied) && !other->waiting.empty()) found.push_back(other->end());
  }
  return found;
}

Position enqueue(CUstream stream, Command command) {
  for (Position earlier : before_next(stream)) command.after.push_back(earlier);
  stream->waiting.push_back(std::move(command));
  Position end = stream->end();
  if (stream->waiting.size() > QUEUE_DEPTH) wait({stream, stream->done + 1});
  return end;
}

Position later(CUstream handle, std::function<void()> work = [] {}) {
  return enqueue(stream_of(handle), {{}, [work](long &) { return work(), true; }});
}

u64 allocate(size_t size, bool is_host) {
  CUcontext context = current();
  require(size);
  require(size <= MEMORY - context->allocated, CUDA_ERROR_OUT_OF_MEMORY);
  auto mapped = [&](int protection) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return (uint8_t *)mmap(nullptr, size + PAGE, protection, flags, -1, 0);
  };
  uint8_t *bytes = mapped(PROT_READ | PROT_WRITE);
  u64 address = u64(is_host ? bytes : mapped(PROT_NONE));
  memset(bytes, 0xCD, std::min(size, LARGEST_WATCHED));
  driver.blocks[address] = {address, size, bytes, context, is_host};
  context->allocated += size;
  return address;
}

void release(u64 address, bool is_host) {
  current();
  require(driver.blocks.count(address) && driver.blocks[address].is_host == is_host);
  wait_for_all(driver.blocks[address].context);
  Block &block = driver.blocks[address];
  block.context->allocated -= block.size;
  munmap(block.bytes, block.size + PAGE);
  if (!is_host) munmap((void *)address, block.size + PAGE);
  driver.blocks.erase(address);
}

// `ld.global.nc` may give stale bytes, if the same launch writes them.
void mark(Block &block, u64 launch, size_t offset, size_t size, Access access) {
  if (access == Access::READ || block.size > LARGEST_WATCHED) return;
  if (block.marked_by != launch) block.marks.assign(block.size, 0), block.marked_by = launch;
  for (size_t n = offset; n < offset + size; n++) {
    if (block.marks[n] && block.marks[n] != uint8_t(access))
      throw Fault{Fault::OTHER, "a launch writes what it reads as constant"};
    block.marks[n] = uint8_t(access);
  }
}

GlobalMemory global_memory(CUcontext context) {
  return [context, launch = ++driver.launches](u64 address, size_t size, Access access) {
    Block *block = block_at(address, size);
    if (!block || (block->context != context && !block->is_host))
      throw Fault{Fault::ADDRESS, "an address outside the device's allocations"};
    mark(*block, launch, address - block->address, size, access);
    return block->bytes + (address - block->address);
  };
}

std::vector<u64> parameters_of(const Kernel &kernel, void **each, void **extra) {
  std::vector<u64> words(kernel.parameters);
  require(!each != !extra || words.empty());
  for (size_t n = 0; each && n < words.size(); n++) memcpy(&words[n], each[n], sizeof(u64));
  if (extra) {
    std::map<void *, void *> given;
    for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) given[extra[0]] = extra[1];
    auto size = (size_t *)given[CU_LAUNCH_PARAM_BUFFER_SIZE];
    require(size && *size == words.size() * sizeof(u64) && given[CU_LAUNCH_PARAM_BUFFER_POINTER]);
    memcpy(words.data(), given[CU_LAUNCH_PARAM_BUFFER_POINTER], *size);
  }
  return words;
}

}  // namespace

// Devices and contexts

CUresult cuGetProcAddress(const char *symbol, void **function, int, cuuint64_t,
                          CUdriverProcAddressQueryResult *found) {
  static void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *function = dlsym(self, (std::string(symbol) + "_v2").c_str());
  if (!*function) *function = dlsym(self, symbol);
  if (found) *found = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (!driver.process && visible && !*visible) return CUDA_ERROR_NO_DEVICE;
  if (!driver.process) driver.process = getpid();
  return api([&] { require(!flags); });
}

CUresult cuDriverGetVersion(int *version) { return *version = 12000, CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int *count) {
  return api([&] { *count = DEVICES; });
}

CUresult cuDeviceGet(CUdevice *device, int number) {
  return api([&] { primary(number), *device = number; });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  return api([&] { primary(device), snprintf(name, length, "Test double %c", 'A' + device); });
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  return api([&] { primary(device), *bytes = MEMORY; });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  static const std::map<CUdevice_attribute, int> known = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, WARP},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, MAX_GRID[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, MAX_GRID[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, MAX_GRID[2]},
  };
  return api([&] { primary(device), require(known.count(which)), *value = known.at(which); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return api([&] { (*context = made(primary(device)))->retained++; });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return api([&] { *context = context_stack.empty() ? nullptr : context_stack.back(); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return api([&] { context_stack.push_back(valid(context)); });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  return api([&] {
    require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
    if (context) *context = context_stack.back();
    context_stack.pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return api([&] {
    if (!context_stack.empty()) context_stack.pop_back();
    if (context) context_stack.push_back(valid(context));
  });
}

CUresult cuCtxSynchronize() {
  return api([&] { wait_for_all(current()); });
}

// Memory

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return api([&] { *total = MEMORY, *free = MEMORY - current()->allocated; });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  return api([&] { *address = allocate(size, false); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return api([&] { release(address, false); });
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned) {
  return api([&] { *address = (void *)allocate(size, true); });
}

CUresult cuMemFreeHost(void *address) {
  return api([&] { release(u64(address), true); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned flags) {
  return api([&] { current(), require(!flags && bytes_at(u64(host), 1) == host), *address = u64(host); });
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute which, CUdeviceptr address) {
  return api([&] {
    Block *block = block_at(address);
    require(block);
    auto give = [&](auto value) { memcpy(data, &value, sizeof value); };
    switch (which) {
      case CU_POINTER_ATTRIBUTE_CONTEXT: return give(block->context);
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return give(int(block->context - driver.contexts));
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return give(address);
      case CU_POINTER_ATTRIBUTE_IS_MANAGED: return give(0);
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return give(block->address);
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return give(block->size);
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return give(block->is_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
      default: require(false);
    }
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream stream) {
  return api([&] { later(stream, [=, to = bytes_at(address, size)] { memset(to, value, size); }); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
  return api([&] {
    uint8_t *to = bytes_at(target, size), *from = bytes_at(source, size);
    later(stream, [=] { memmove(to, from, size); });
  });
}

// Pageable memory is read at once, and pinned memory only when the copy runs.
CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
  return api([&] {
    uint8_t *to = bytes_at(target, size);
    auto staged = std::make_shared<std::string>((const char *)source, block_at(u64(source)) ? 0 : size);
    later(stream, [=] { memcpy(to, staged->empty() ? source : staged->data(), size); });
  });
}

// The manual does not promise that even pageable memory is filled when this returns.
CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, CUstream stream) {
  return api([&] { later(stream, [=, from = bytes_at(source, size)] { memcpy(target, from, size); }); });
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t size) {
  CUresult status = cuMemcpyHtoDAsync(target, source, size, nullptr);
  return status ? status : cuStreamSynchronize(nullptr);
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t size) {
  CUresult status = cuMemcpyDtoHAsync(target, source, size, nullptr);
  return status ? status : cuStreamSynchronize(nullptr);
}

// Streams and events

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return api([&] {
    *stream = made(new CUstream_st{current(), !(flags & CU_STREAM_NON_BLOCKING)});
    current()->streams.push_back(*stream);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return api([&] { driver.handles.erase(valid(stream)); });
}

CUresult cuStreamQuery(CUstream stream) {
  return api([&] {
    for (Position goal : before_next(stream_of(stream))) require(look(goal), CUDA_ERROR_NOT_READY);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return api([&] { wait(later(stream)); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return api([&] {
    enqueue(stream_of(stream), {{valid(event)->recorded}, [](long &) { return true; }});
  });
}

CUresult cuEventCreate(CUevent *event, unsigned) {
  return api([&] { *event = made(new CUevent_st{current()}); });
}

CUresult cuEventDestroy(CUevent event) {
  return api([&] { driver.handles.erase(valid(event)), delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return api([&] {
    require(valid(event)->context == stream_of(stream)->context, CUDA_ERROR_INVALID_HANDLE);
    event->recorded = later(stream);
  });
}

CUresult cuEventQuery(CUevent event) {
  return api([&] { require(look(valid(event)->recorded), CUDA_ERROR_NOT_READY); });
}

CUresult cuEventSynchronize(CUevent event) {
  return api([&] { wait(valid(event)->recorded); });
}

// Kernels

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  return api([&] {
    try {
      Kernel kernel = parse((const char *)image);
      if (kernel.shared_bytes > 48 << 10) throw std::runtime_error("too much shared data");
      *module = made(new CUmod_st{{current(), kernel}});
    } catch (const std::exception &error) {
      std::map<CUjit_option, void *> given;
      for (unsigned n = 0; n < count; n++) given[options[n]] = values[n];
      unsigned size = uintptr_t(given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]);
      snprintf((char *)given[CU_JIT_ERROR_LOG_BUFFER], size, "%s", error.what());
      throw CUDA_ERROR_INVALID_PTX;
    }
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return api([&] {
    current(), require(valid(module)->kernel.name == name, CUDA_ERROR_NOT_FOUND);
    *function = module;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream handle,
                        void **parameters, void **extra) {
  return api([&] {
    CUstream stream = stream_of(handle);
    const Kernel &kernel = valid(function)->kernel;
    require(function->context == current() && stream->context == current(), CUDA_ERROR_INVALID_HANDLE);
    std::array<u64, 3> grid = {x, y, z};
    for (int axis = 0; axis < 3; axis++) require(0 < grid[axis] && grid[axis] <= MAX_GRID[axis]);
    require(0 < threads && threads <= kernel.max_threads);
    require(block_y == 1 && block_z == 1 && !shared_bytes, CUDA_ERROR_NOT_SUPPORTED);
    auto launch = std::make_shared<Launch>(kernel, grid, threads,
                                           parameters_of(kernel, parameters, extra),
                                           global_memory(current()));
    enqueue(stream, {{}, [launch](long &fuel) { return launch->advance(fuel); }});
  });
}
