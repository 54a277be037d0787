// The fake driver's errors, devices and contexts.
#include <cstdio>
#include <cstring>

#include "tests/support/fake_cuda/state.h"

using fake_cuda::Call;
using fake_cuda::ContextStack;
using fake_cuda::Number;
using fake_cuda::TheState;

int fake_cuda::Device::Attribute(CUdevice_attribute attribute) const {
  const auto number = [&](const char *key, int otherwise) {
    return static_cast<int>(Number(words, key, otherwise));
  };
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return number("compute", 90) / 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return number("compute", 90) % 10;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return number("multiprocessors", 16);
  case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    return number("clock", 1500000);
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    return number("warp", 32);
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    return number("threads", 1024);
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    return number("registers", 65536);
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
    return number("shared", 232448);
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    return number("blocks", INT32_MAX);
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
    return UINT16_MAX;
  case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT:
    return number("watchdog", 0);
  case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
    return number("mode", CU_COMPUTEMODE_DEFAULT);
  default:
    return -1;
  }
}

// The parameters have whole words for names, which those of cuda.h do not.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code)                                                                                 \
  {                                                                                                \
    code, #code                                                                                    \
  }
  static const std::pair<CUresult, const char *> names[] = {
      NAME(CUDA_ERROR_INVALID_VALUE),   NAME(CUDA_ERROR_OUT_OF_MEMORY),
      NAME(CUDA_ERROR_STUB_LIBRARY),    NAME(CUDA_ERROR_DEVICE_UNAVAILABLE),
      NAME(CUDA_ERROR_NO_DEVICE),       NAME(CUDA_ERROR_INVALID_DEVICE),
      NAME(CUDA_ERROR_INVALID_CONTEXT), NAME(CUDA_ERROR_INVALID_HANDLE),
      NAME(CUDA_ERROR_ILLEGAL_ADDRESS), NAME(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES),
      NAME(CUDA_ERROR_LAUNCH_TIMEOUT),  NAME(CUDA_ERROR_LAUNCH_FAILED),
      NAME(CUDA_ERROR_NOT_READY),       NAME(CUDA_ERROR_UNKNOWN)};
  *name = nullptr;
  for (const auto &[code, text] : names) {
    *name = code == error ? text : *name;
  }
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult, const char **text) {
  *text = "says the fake driver";
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  BEGIN(Call::kNothing)
  *version = static_cast<int>(Number(TheState().words, "version", CUDA_VERSION));
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  BEGIN(Call::kNothing)
  TheState().started = !TheState().devices.empty();
  return TheState().started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
  BEGIN(Call::kStarted)
  *count = static_cast<int>(TheState().devices.size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int index) {
  BEGIN(Call::kStarted, index)
  *device = index;
  return call.device ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  BEGIN(Call::kStarted, device)
  std::snprintf(name, size, "%s", fake_cuda::Text(call.device->words, "name", "Fake").c_str());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  BEGIN(Call::kStarted, device)
  std::memset(uuid, 0xab, sizeof *uuid);
  uuid->bytes[0] = static_cast<char>(Number(call.device->words, "serial", 0));
  uuid->bytes[sizeof uuid->bytes - 1] = static_cast<char>(device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  BEGIN(Call::kStarted, device)
  *value = call.device->Attribute(attribute);
  return *value < 0 || attribute == Number(call.device->words, "unreadable", 0)
             ? CUDA_ERROR_INVALID_VALUE
             : CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  BEGIN(Call::kStarted, device)
  *bytes = call.device->Memory();
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  BEGIN(Call::kStarted, device)
  ++call.device->counts.calls;
  if (Number(call.device->words, "busy", 0) ||
      call.device->Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_PROHIBITED) {
    return CUDA_ERROR_DEVICE_UNAVAILABLE;
  }
  *context = &call.device->primary;
  ++(*context)->retains;
  ++call.device->counts.live;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  Call call(__func__, Call::kStarted, device);
  if (!call.device || !call.device->primary.retains) {
    return call.Violate("without a retain", CUDA_ERROR_INVALID_CONTEXT);
  }
  --call.device->primary.retains;
  --call.device->counts.live;
  return call.result;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  BEGIN(Call::kStarted, context->device)
  *id = context->resets;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  BEGIN(Call::kStarted, context ? context->device : -1)
  if (!context || !context->retains) {
    return call.Violate("with a dead context", CUDA_ERROR_INVALID_CONTEXT);
  }
  ContextStack().push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  Call call(__func__, Call::kContext);
  if (call.context) {
    *context = call.context;
    ContextStack().pop_back();
  }
  return call.result;
}

// The next three are for tests that play a host. They never fail on request.
CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = ContextStack().empty() ? nullptr : ContextStack().back();
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *, unsigned, CUdevice device) {
  ContextStack().push_back(*context = new CUctx_st{device, 1});
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) {
  if (!ContextStack().empty() && ContextStack().back() == context) {
    ContextStack().pop_back();
  }
  delete context;
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
