// The fake driver's memory, streams, events and launches.
#include <cstdlib>
#include <cstring>

#include "tests/support/fake_cuda/state.h"

using fake_cuda::Buffer;
using fake_cuda::Call;
using fake_cuda::Object;
using fake_cuda::TheState;

namespace {

constexpr int kDefaultSharedBytes = 48 * 1024;
constexpr int kMostThreadsInZ = 64;
constexpr size_t kAlignment = 256;
constexpr size_t kMostBytesSoiled = size_t{64} << 20; // the pages of larger buffers stay untouched

CUresult Allocate(Call &call, size_t size, bool pinned, CUdeviceptr *address) {
  call.CheckCaptures();
  if (!size) {
    return call.Violate("of no bytes", CUDA_ERROR_INVALID_VALUE);
  }
  void *memory = nullptr;
  if ((!pinned && size > static_cast<size_t>(call.device->Free())) ||
      posix_memalign(&memory, kAlignment, size)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  std::memset(memory, 0xff, size <= kMostBytesSoiled ? size : 0);
  *address = reinterpret_cast<CUdeviceptr>(memory) | (pinned ? 0 : fake_cuda::kDeviceBit);
  TheState().buffers[*address] = {call.context, size, pinned};
  fake_cuda_counts &counts = call.device->counts;
  (pinned ? counts.pinned_bytes : counts.device_bytes) += static_cast<int64_t>(size);
  ++counts.live;
  ++counts.creations;
  return CUDA_SUCCESS;
}

CUresult Free(Call &call, CUdeviceptr address, bool pinned) {
  call.CheckCaptures();
  const auto found = TheState().buffers.find(address);
  if (found == TheState().buffers.end() || found->second.pinned != pinned) {
    return call.Violate("of an unknown pointer", CUDA_ERROR_INVALID_VALUE);
  }
  const Buffer buffer = found->second;
  if (buffer.context != call.context) {
    call.Violate("in the wrong context", CUDA_SUCCESS);
  }
  fake_cuda::RunAll(buffer.context);
  fake_cuda_counts &counts = TheState().devices[buffer.context->device].counts;
  (pinned ? counts.pinned_bytes : counts.device_bytes) -= static_cast<int64_t>(buffer.size);
  --counts.live;
  TheState().buffers.erase(found);
  std::free(reinterpret_cast<void *>(address & ~fake_cuda::kDeviceBit));
  return call.result;
}

void *OnDevice(CUcontext context, CUdeviceptr address, size_t size) {
  return fake_cuda::Reach(context, reinterpret_cast<void *>(address), 0, static_cast<int64_t>(size),
                          "a copy");
}

void CheckHostSide(Call &call, const void *memory, size_t size) {
  const auto address = reinterpret_cast<CUdeviceptr>(memory);
  const auto *found = fake_cuda::BufferAt(address);
  call.device->counts.pageable += !found;
  if (found && (!found->second.pinned || address + size > found->first + found->second.size)) {
    call.Violate("with a host side that is out of range", CUDA_ERROR_INVALID_VALUE);
  }
}

} // namespace

// The parameters have whole words for names, which those of cuda.h do not.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  BEGIN(Call::kContext)
  *free = call.device->Free();
  *total = call.device->Memory();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  BEGIN(Call::kContext)
  return Allocate(call, size, false, address);
}

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned) {
  BEGIN(Call::kContext)
  CUdeviceptr address = 0;
  const CUresult result = Allocate(call, size, true, &address);
  *memory = reinterpret_cast<void *>(address);
  return result;
}

CUresult cuMemFree(CUdeviceptr address) {
  Call call(__func__, Call::kContext);
  return Free(call, address, false);
}

// Destroys all that is in the context, but leaves it retained.
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  BEGIN(Call::kStarted, device)
  call.context = &call.device->primary;
  ++call.context->resets;
  for (const auto &[address, buffer] : std::map(TheState().buffers)) {
    if (buffer.context == call.context) {
      Free(call, address, buffer.pinned);
    }
  }
  auto &objects = TheState().objects;
  for (auto at = objects.begin(); at != objects.end();) {
    at = at->second->context == call.context ? objects.erase(at) : std::next(at);
  }
  call.device->counts.live = call.context->retains;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
  Call call(__func__, Call::kContext);
  return Free(call, reinterpret_cast<CUdeviceptr>(memory), true);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  BEGIN(Call::kContext)
  CheckHostSide(call, from, size);
  return call.Enqueue(stream, "copies", [=, context = call.context] {
    std::memcpy(OnDevice(context, to, size), from, size);
  });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  BEGIN(Call::kContext)
  CheckHostSide(call, to, size);
  return call.Enqueue(stream, "copies", [=, context = call.context] {
    std::memcpy(to, OnDevice(context, from, size), size);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  BEGIN(Call::kContext)
  return call.Enqueue(stream, "copies", [=, context = call.context] {
    std::memcpy(OnDevice(context, to, size), OnDevice(context, from, size), size);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream) {
  BEGIN(Call::kContext)
  return call.Enqueue(stream, "kernels", [=, context = call.context] {
    std::memset(OnDevice(context, to, size), byte, size);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
  BEGIN(Call::kContext)
  const auto *found = fake_cuda::BufferAt(address);
  for (unsigned k = 0; found && k < count; ++k) {
    const auto give = [&](auto value) { std::memcpy(values[k], &value, sizeof(decltype(value))); };
    if (attributes[k] == CU_POINTER_ATTRIBUTE_CONTEXT) {
      give(reinterpret_cast<uintptr_t>(found->second.context));
    } else if (attributes[k] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
      give(found->first);
    } else if (attributes[k] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
      give(found->second.size);
    } else if (attributes[k] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      give(found->second.pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    } else if (attributes[k] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
      give(found->second.context->device);
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  BEGIN(Call::kContext)
  if (flags != CU_STREAM_NON_BLOCKING) {
    return call.Violate("of a stream that blocks the host's", CUDA_ERROR_INVALID_VALUE);
  }
  Object *object = call.Create(Object::kStream);
  object->queue = std::make_shared<fake_cuda::Queue>();
  *stream = reinterpret_cast<CUstream>(object);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  return Call(__func__, Call::kContext).Destroy(stream, Object::kStream);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  BEGIN(Call::kContext)
  const Object *object = call.Stream(stream, false);
  *context = object ? object->context : nullptr;
  return call.result;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  BEGIN(Call::kContext)
  if (Object *object = call.Stream(stream)) {
    object->capturing = true;
    ++TheState().captures;
  }
  return call.result;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *) {
  BEGIN(Call::kContext)
  if (Object *object = call.Stream(stream)) {
    object->capturing = false;
    --TheState().captures;
  }
  return call.result;
}

// It only sets a variable of the thread, and never fails on request.
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  std::swap(*mode, fake_cuda::CaptureMode());
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  BEGIN(Call::kContext)
  const Object *object = call.Stream(stream, false);
  *status =
      object && object->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return call.result;
}

CUresult cuStreamSynchronize(CUstream stream) {
  Call call(__func__, Call::kContext);
  call.CheckCaptures();
  if (const Object *object = call.Stream(stream, false)) {
    object->queue->RunTo(object->queue->End());
  }
  return call.result ? call.result : call.device->poison;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  BEGIN(Call::kContext)
  const Object *waiter = call.Stream(stream);
  const Object *mark = call.Find(event, Object::kEvent, false);
  if (waiter && mark && mark->queue) {
    waiter->queue->work.emplace_back(
        [queue = mark->queue, position = mark->position] { queue->RunTo(position); });
  }
  return call.result;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  BEGIN(Call::kContext)
  Object *object = call.Create(Object::kEvent);
  object->flags = flags;
  *event = reinterpret_cast<CUevent>(object);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  return Call(__func__, Call::kContext).Destroy(event, Object::kEvent);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  BEGIN(Call::kContext)
  const Object *owner = call.Stream(stream);
  Object *mark = call.Find(event, Object::kEvent);
  if (owner && mark) {
    mark->queue = owner->queue;
    mark->position = owner->queue->End();
  }
  return call.result;
}

CUresult cuEventSynchronize(CUevent event) {
  BEGIN(Call::kContext)
  call.CheckCaptures();
  const Object *mark = call.Find(event, Object::kEvent);
  if (mark && !(mark->flags & CU_EVENT_BLOCKING_SYNC)) {
    call.Violate("on an event that makes the thread spin", CUDA_ERROR_INVALID_VALUE);
  } else if (mark && mark->queue) {
    mark->queue->RunTo(mark->position);
  }
  return call.result ? call.result : call.device->poison;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent from, CUevent to) {
  BEGIN(Call::kContext)
  const Object *marks[] = {call.Find(from, Object::kEvent), call.Find(to, Object::kEvent)};
  for (const Object *mark : marks) {
    if (!mark || !mark->queue || (mark->flags & CU_EVENT_DISABLE_TIMING)) {
      return call.Violate("on an event that holds no time", CUDA_ERROR_INVALID_HANDLE);
    }
    if (mark->queue->done < mark->position) {
      return call.Violate("on an event that nothing waited for", CUDA_ERROR_NOT_READY);
    }
  }
  // Each piece of work takes a microsecond.
  *milliseconds = 1e-3F * static_cast<float>(std::abs(marks[1]->position - marks[0]->position));
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  BEGIN(Call::kContext)
  const uint32_t fatbin_magic = 0xba55ed50;
  if (std::memcmp(image, &fatbin_magic, sizeof fatbin_magic) != 0) {
    return call.Violate("of something that is no fatbin", CUDA_ERROR_INVALID_IMAGE);
  }
  *module = reinterpret_cast<CUmodule>(call.Create(Object::kModule));
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  Call call(__func__, Call::kContext);
  auto &objects = TheState().objects;
  for (auto entry = objects.begin(); entry != objects.end();) {
    entry = entry->second->module == module ? objects.erase(entry) : std::next(entry);
  }
  return call.Destroy(module, Object::kModule);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  BEGIN(Call::kContext)
  if (call.Find(module, Object::kModule)) {
    Object *kernel = call.Create(Object::kKernel);
    kernel->name = name;
    kernel->module = module;
    kernel->shared_bytes = kDefaultSharedBytes;
    *function = reinterpret_cast<CUfunction>(kernel);
  }
  return call.result;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  BEGIN(Call::kContext)
  call.Find(function, Object::kKernel);
  *value = call.device->Attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  return attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? call.result
                                                              : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  BEGIN(Call::kContext)
  Object *kernel = call.Find(function, Object::kKernel);
  if (kernel && attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    if (value > call.device->Attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)) {
      return call.Violate("with more shared memory than there is", CUDA_ERROR_INVALID_VALUE);
    }
    kernel->shared_bytes = value;
  }
  return call.result;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **) {
  BEGIN(Call::kContext)
  const Object *kernel = call.Find(function, Object::kKernel);
  if (!kernel) {
    return call.result;
  }
  const auto within = [](int64_t value, int64_t most) { return value >= 1 && value <= most; };
  if (!within(grid_x, call.device->Attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)) ||
      !within(grid_y, call.device->Attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)) ||
      !within(grid_z, call.device->Attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)) ||
      !within(int64_t{block_x} * block_y * block_z,
              call.device->Attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)) ||
      block_z > kMostThreadsInZ || shared_bytes > static_cast<unsigned>(kernel->shared_bytes)) {
    return call.Violate("of " + kernel->name + " beyond the limits", CUDA_ERROR_INVALID_VALUE);
  }
  if (!stream) {
    return call.Violate("in the host's default stream", CUDA_ERROR_INVALID_VALUE);
  }
  ++call.device->counts.launches;
  const auto work = fake_cuda::BindOrbitKernel(
      kernel->name, arguments[0], call.context,
      {static_cast<int>(grid_x), static_cast<int>(grid_y), static_cast<int>(grid_z)});
  return call.Enqueue(stream, "kernels",
                      work ? work
                           : fake_cuda::BindKernel(kernel->name, arguments[0], call.context));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
