#include "tests/support/fake_cuda/state.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>

namespace fake_cuda {
namespace {

std::mutex lock;

// The words of the driver, and then those of each device.
std::vector<Words> Parse(const char *configuration) {
  std::vector<Words> groups(1);
  std::istringstream text(configuration ? configuration : "");
  for (std::string word; text >> word;) {
    const size_t equals = word.find('=');
    if (word == "device") {
      groups.emplace_back();
    } else {
      groups.back()[word.substr(0, equals)] = word.substr(equals + 1);
    }
  }
  return groups;
}

void Configure(State &state, const char *configuration) {
  std::vector<Words> groups = Parse(configuration);
  if (groups.size() == 1) {
    groups.resize(1 + Number(groups[0], "devices", 1));
  }
  state = State();
  state.words = state.failure.words = groups[0];
  for (size_t k = 1; k < groups.size(); ++k) {
    state.devices.push_back({groups[k], {groups[k]}, {static_cast<int>(k) - 1}});
  }
}

void Log(const char *word, int64_t number) {
  static const char *const path = std::getenv("FAKE_CUDA_LOG");
  if (FILE *file = path ? std::fopen(path, "ae") : nullptr) {
    std::fprintf(file, "%d %s %lld\n", getpid(), word, static_cast<long long>(number));
    std::fclose(file);
  }
}

__attribute__((destructor)) void LogEnd() {
  const std::lock_guard<std::mutex> held(lock);
  const State &state = TheState();
  int64_t live = 0;
  for (const Device &device : state.devices) {
    live += device.counts.live;
  }
  Log("live", live);
  Log("violations", std::count(state.violations.begin(), state.violations.end(), '\n'));
}

} // namespace

std::string Text(const Words &words, const std::string &key, const std::string &otherwise) {
  const auto found = words.find(key);
  return found == words.end() ? otherwise : found->second;
}

int64_t Number(const Words &words, const std::string &key, int64_t otherwise) {
  const auto found = words.find(key);
  return found == words.end() ? otherwise : std::stoll(found->second);
}

State &TheState() {
  // Never destroyed: a program's own exit handlers may still call the driver.
  static State *const state = [] {
    auto *fresh = new State;
    Configure(*fresh, std::getenv("FAKE_CUDA"));
    return fresh;
  }();
  return *state;
}

std::vector<CUcontext> &ContextStack() {
  thread_local std::vector<CUcontext> stack;
  return stack;
}

CUstreamCaptureMode &CaptureMode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

CUresult Violation(const std::string &text, CUresult result) {
  TheState().violations += text + "\n";
  return result;
}

void Queue::RunTo(int64_t end) {
  while (done < end) {
    const std::function<void()> next = std::move(work.front());
    work.pop_front();
    ++done;
    next();
  }
}

void RunAll(CUcontext context) {
  for (const auto &[handle, object] : TheState().objects) {
    if (object->kind == Object::kStream && object->context == context) {
      object->queue->RunTo(object->queue->End());
    }
  }
}

Call::Call(const char *function, Needs needs, int index) : lock_(lock), function_(function) {
  State &state = TheState();
  function_.resize(std::min(function_.size(), function_.find("_v")));
  context = ContextStack().empty() ? nullptr : ContextStack().back();
  Log(function_.c_str(), context ? context->device : -1);
  if (needs != kNothing && !state.started) {
    Violate("before cuInit", CUDA_ERROR_NOT_INITIALIZED);
  } else if (needs == kContext && !context) {
    Violate("with no context", CUDA_ERROR_INVALID_CONTEXT);
  } else if (needs == kContext) {
    device = &state.devices[context->device];
    ++device->counts.calls;
    result = device->poison;
  } else if (index >= static_cast<int>(state.devices.size())) {
    result = CUDA_ERROR_INVALID_DEVICE;
  } else if (index >= 0) {
    device = &state.devices[index];
  }
  result = result ? result : Inject(state.failure);
  result = result || !device ? result : Inject(device->failure);
}

CUresult Call::Inject(Failure &failure) {
  const std::string wanted = Text(failure.words, "fail", "");
  if (wanted != "any" && wanted != function_) {
    return CUDA_SUCCESS;
  }
  const int64_t past = ++failure.seen - Number(failure.words, "at", 1);
  const int64_t times = Number(failure.words, "times", 1);
  if (past < 0 || (times && past >= times)) {
    return CUDA_SUCCESS;
  }
  TheState().failed = function_;
  const auto error = static_cast<CUresult>(Number(failure.words, "error", CUDA_ERROR_UNKNOWN));
  if (device && (error == CUDA_ERROR_ILLEGAL_ADDRESS || error == CUDA_ERROR_LAUNCH_TIMEOUT ||
                 error == CUDA_ERROR_LAUNCH_FAILED)) {
    device->poison = error;
  }
  return error;
}

void Call::CheckCaptures() {
  if (TheState().captures && CaptureMode() != CU_STREAM_CAPTURE_MODE_RELAXED) {
    Violate("during a capture", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
}

CUresult Call::Violate(const std::string &text, CUresult otherwise) {
  return result = Violation(function_ + " " + text, result ? result : otherwise);
}

Object *Call::Create(Object::Kind kind) {
  auto object = std::make_unique<Object>(Object{kind, context});
  Object *handle = object.get();
  TheState().objects[handle] = std::move(object);
  device->counts.live += kind != Object::kKernel;
  ++device->counts.creations;
  return handle;
}

Object *Call::Find(const void *handle, Object::Kind kind, bool own) {
  const auto found = TheState().objects.find(handle);
  if (found == TheState().objects.end() || found->second->kind != kind) {
    Violate("with a dead handle", CUDA_ERROR_INVALID_HANDLE);
    return nullptr;
  }
  if (own && found->second->context != context) {
    Violate("in the wrong context", CUDA_ERROR_INVALID_HANDLE);
    return nullptr;
  }
  return found->second.get();
}

Object *Call::Stream(CUstream stream, bool own) {
  if (!stream && context && !context->default_stream) {
    Object *created = Create(Object::kStream);
    created->queue = std::make_shared<Queue>();
    context->default_stream = reinterpret_cast<CUstream>(created);
    --device->counts.live; // it is part of the context
    --device->counts.creations;
  }
  return Find(stream || !context ? stream : context->default_stream, Object::kStream, own);
}

CUresult Call::Destroy(const void *handle, Object::Kind kind) {
  if (const Object *object = Find(handle, kind, false)) {
    if (object->context != context) {
      Violate("in the wrong context", CUDA_SUCCESS);
    }
    if (kind == Object::kStream) {
      object->queue->RunTo(object->queue->End());
    }
    --TheState().devices[object->context->device].counts.live;
    TheState().objects.erase(handle);
  }
  return result;
}

CUresult Call::Enqueue(CUstream stream, const char *eager_as, std::function<void()> work) {
  const Object *object = result ? nullptr : Stream(stream);
  if (!object) {
    return result;
  }
  ++device->counts.pending;
  object->queue->work.emplace_back([device = device, work = std::move(work)] {
    --device->counts.pending;
    try {
      if (!device->poison) {
        work();
      }
    } catch (const IllegalAddress &fault) {
      device->poison = Violation("illegal address: " + fault.what, CUDA_ERROR_ILLEGAL_ADDRESS);
    }
  });
  if (Text(TheState().words, "eager", "none") == eager_as) {
    object->queue->RunTo(object->queue->End());
  }
  return CUDA_SUCCESS;
}

const std::pair<const CUdeviceptr, Buffer> *BufferAt(CUdeviceptr address) {
  const auto &buffers = TheState().buffers;
  auto found = buffers.upper_bound(address);
  if (found == buffers.begin()) {
    return nullptr;
  }
  --found;
  return address - found->first < found->second.size ? &*found : nullptr;
}

void *Reach(CUcontext context, const void *pointer, int64_t first, int64_t end, const char *what) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  const auto *found = BufferAt(address + first);
  if (!found || found->second.pinned || found->second.context != context ||
      address + end > found->first + found->second.size) {
    throw IllegalAddress{what};
  }
  return reinterpret_cast<void *>(address & ~kDeviceBit);
}

} // namespace fake_cuda

using fake_cuda::TheState;
using Held = std::lock_guard<std::mutex>;

void fake_cuda_reset(const char *configuration) {
  const Held held(fake_cuda::lock);
  fake_cuda::Configure(TheState(), configuration);
}

void fake_cuda_fail(const char *words) {
  const Held held(fake_cuda::lock);
  TheState().failure = {fake_cuda::Parse(words)[0]};
  TheState().failed.clear();
}

const char *fake_cuda_failed() {
  const Held held(fake_cuda::lock);
  return TheState().failed.c_str();
}

fake_cuda_counts fake_cuda_get_counts(int device) {
  const Held held(fake_cuda::lock);
  return TheState().devices.at(device).counts;
}

const char *fake_cuda_violations() {
  const Held held(fake_cuda::lock);
  return TheState().violations.c_str();
}

int64_t fake_cuda_free_memory(int last_byte) {
  const Held held(fake_cuda::lock);
  const auto &devices = TheState().devices;
  return last_byte < static_cast<int>(devices.size()) ? devices[last_byte].Free() : -1;
}
