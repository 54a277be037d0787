// What the fake driver knows. One lock guards all of it, and queued work runs under that lock.
#ifndef TESTS_SUPPORT_FAKE_CUDA_STATE_H
#define TESTS_SUPPORT_FAKE_CUDA_STATE_H

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tests/support/fake_cuda/fake_cuda.h"

struct CUctx_st {
  int device = 0;
  int retains = 0;
  unsigned long long resets = 0;
  CUstream default_stream = nullptr;
};

namespace fake_cuda {

using Words = std::map<std::string, std::string>;
int64_t Number(const Words &words, const std::string &key, int64_t otherwise);
std::string Text(const Words &words, const std::string &key, const std::string &otherwise);

struct Failure {
  Words words;
  int64_t seen = 0;
};

struct Device {
  Words words;
  Failure failure;
  CUctx_st primary;
  CUresult poison = CUDA_SUCCESS;
  fake_cuda_counts counts{};

  int Attribute(CUdevice_attribute attribute) const; // -1 if the fake does not know it

  int64_t Memory() const { return Number(words, "memory", int64_t{8} << 30); }

  int64_t Free() const { return Memory() - Number(words, "used", 0) - counts.device_bytes; }
};

struct Buffer {
  CUcontext context;
  size_t size;
  bool pinned;
};

// A stream's work. Events keep it alive after the stream has gone.
struct Queue {
  std::deque<std::function<void()>> work;
  int64_t done = 0;

  int64_t End() const { return done + static_cast<int64_t>(work.size()); }

  void RunTo(int64_t end);
};

// A stream, an event, a module or a kernel.
struct Object {
  enum Kind { kStream, kEvent, kModule, kKernel } kind;

  CUcontext context;
  unsigned flags = 0;
  std::shared_ptr<Queue> queue; // of a stream, or where an event was last recorded
  int64_t position = 0;
  bool capturing = false;
  std::string name;
  int shared_bytes = 0;
  CUmodule module = nullptr;
};

struct State {
  Words words;
  Failure failure;
  std::deque<Device> devices;
  std::map<CUdeviceptr, Buffer> buffers;
  std::map<const void *, std::unique_ptr<Object>> objects;
  std::string failed, violations;
  bool started = false;
  int captures = 0; // of graphs, in progress
};

State &TheState();
std::vector<CUcontext> &ContextStack();
CUstreamCaptureMode &CaptureMode();
CUresult Violation(const std::string &text, CUresult result);

// Holds the lock for one call of the driver, logs it, and decides whether it fails.
class Call {
public:
  enum Needs { kNothing, kStarted, kContext };

  // `index` is of the device that the call names, if it names one.
  Call(const char *function, Needs needs, int index = -1);

  // Both are NULL if there is none.
  CUcontext context = nullptr;
  Device *device = nullptr;
  CUresult result = CUDA_SUCCESS;

  Object *Create(Object::Kind kind);
  // NULL, and a violation, unless the handle is alive. It must be of the current context if `own`.
  Object *Find(const void *handle, Object::Kind kind, bool own = true);
  Object *Stream(CUstream stream, bool own = true);
  CUresult Destroy(const void *handle, Object::Kind kind);
  CUresult Enqueue(CUstream stream, const char *eager_as, std::function<void()> work);
  // For a call that allocates or waits, which would spoil a graph that is being captured.
  void CheckCaptures();
  CUresult Violate(const std::string &text, CUresult otherwise);

private:
  CUresult Inject(Failure &failure);

  std::unique_lock<std::mutex> lock_;
  std::string function_;
};

// Begins a call, and ends it there if it fails.
#define BEGIN(...)                                                                                 \
  fake_cuda::Call call(__func__, __VA_ARGS__);                                                     \
  if (call.result) {                                                                               \
    return call.result;                                                                            \
  }

// Device addresses have this bit set, so that the host faults on them.
constexpr CUdeviceptr kDeviceBit = CUdeviceptr{1} << 62;

const std::pair<const CUdeviceptr, Buffer> *BufferAt(CUdeviceptr address);
void RunAll(CUcontext context);

// Thrown by work that touches memory which is not its context's. It poisons the device.
struct IllegalAddress {
  std::string what;
};

// The host address of device memory, of which bytes [first, end) from `pointer` will be touched.
void *Reach(CUcontext context, const void *pointer, int64_t first, int64_t end, const char *what);

template <class T> T *Array(CUcontext context, T *pointer, int64_t count, const char *what) {
  return static_cast<T *>(Reach(context, pointer, 0, count * int64_t{sizeof(T)}, what));
}

// The same, for an array whose strides may have any sign.
inline void *Strided(CUcontext context, const void *pointer, const int64_t (&sizes)[3],
                     const int64_t (&strides)[3], int64_t element, const char *what) {
  int64_t first = 0, last = 0;
  for (int axis = 0; axis < 3; ++axis) {
    (strides[axis] < 0 ? first : last) += (sizes[axis] - 1) * strides[axis];
  }
  return Reach(context, pointer, first * element, (last + 1) * element, what);
}

template <class Job>
std::function<void()> Bind(void (*kernel)(CUcontext, const Job &), const void *parameters,
                           CUcontext context) {
  return [kernel, context, job = *static_cast<const Job *>(parameters)] { kernel(context, job); };
}

// Copies a kernel's parameters, and returns the work that stands for it.
std::function<void()> BindKernel(const std::string &name, const void *parameters,
                                 CUcontext context);
std::function<void()> BindProjectorKernel(const std::string &name, const void *parameters,
                                          CUcontext context);
std::function<void()> BindTransposeKernel(const void *parameters, CUcontext context);
std::function<void()> BindHierarchicalKernel(const std::string &name, const void *parameters,
                                             CUcontext context);
std::function<void()> BindVectorKernel(const void *parameters, CUcontext context);
std::function<void()> BindMotionKernel(const std::string &name, const void *parameters,
                                       CUcontext context);
// Empty for any kernel but those of hal/cuda/orbits.
std::function<void()> BindOrbitKernel(const std::string &name, const void *parameters,
                                      CUcontext context, std::array<int, 3> grid);

} // namespace fake_cuda

#endif
