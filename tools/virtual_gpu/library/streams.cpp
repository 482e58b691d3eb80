// Work is done as soon as it is queued, so all that streams keep is whether they are capturing.

#include <cstdint>
#include <map>

#include "tools/virtual_gpu/library/common.hpp"

namespace stoker::virtual_gpu {
namespace {

// The graph that each capturing stream, and each event recorded on one, belongs to.
using Captures = std::map<Handle, Handle>;

Handle graph_of(Handle stream_or_event) {
  const auto lock = lock_state();
  const auto found = lasting<Captures>().find(stream_or_event);
  return found != lasting<Captures>().end() ? found->second : nullptr;
}

Status join_graph(Handle stream_or_event, Handle graph) {
  const auto lock = lock_state();
  if (graph != nullptr) lasting<Captures>()[stream_or_event] = graph;
  return kSuccess;
}

}  // namespace

extern "C" {

Status cudaStreamBeginCapture(Handle stream) { return join_graph(stream, new_handle()); }
Status cudaEventRecord(Handle event, Handle stream) { return join_graph(event, graph_of(stream)); }
Status cudaStreamWaitEvent(Handle stream, Handle event) {
  return join_graph(stream, graph_of(event));
}

Status cudaStreamEndCapture(Handle stream, Handle* result) {
  Handle graph = graph_of(stream);
  if (graph == nullptr) return kInvalidValue;
  const auto lock = lock_state();
  std::erase_if(lasting<Captures>(), [&](const auto& item) { return item.second == graph; });
  return give(result, graph);
}

Status cudaStreamIsCapturing(Handle stream, int* status) {
  return give(status, graph_of(stream) != nullptr);
}

Status cudaStreamGetCaptureInfo(Handle stream, int* status, std::uint64_t* id, Handle* graph,
                                Handle* dependencies, Handle* edges, std::size_t* count) {
  give(id, reinterpret_cast<std::uintptr_t>(graph_of(stream)));
  give(graph, graph_of(stream));
  give(dependencies, nullptr);
  give(edges, nullptr);
  give(count, 0);
  return cudaStreamIsCapturing(stream, status);
}

Status cuStreamGetCaptureInfo_v2(Handle stream, int* status, std::uint64_t* id, Handle* graph,
                                 Handle* dependencies, std::size_t* count) {
  return cudaStreamGetCaptureInfo(stream, status, id, graph, dependencies, nullptr, count);
}

// PyTorch warns of a graph without nodes.
Status cudaGraphGetNodes(Handle graph, Handle* nodes, std::size_t* count) {
  if (nodes != nullptr && *count > 0) *nodes = graph;
  return give(count, 1);
}

Status cudaStreamGetPriority(Handle /*stream*/, int* priority) { return give(priority, 0); }
Status cudaStreamGetFlags(Handle /*stream*/, unsigned* flags) { return give(flags, 0); }
Status cudaStreamGetDevice(Handle /*stream*/, int* device) {
  return give(device, current_device());
}
Status cuStreamGetCtx(Handle /*stream*/, Handle* context) {
  return give(context, context_of(current_device()));
}

// Autotuners divide their time budget by this, so a long time means few repeats.
Status cudaEventElapsedTime(float* milliseconds) { return give(milliseconds, 10); }

Status cudaLaunchHostFunc(Handle stream, void (*function)(void*), void* data) {
  if (graph_of(stream) == nullptr) function(data);
  return kSuccess;
}

Status cudaStreamAddCallback(Handle stream, void (*function)(Handle, Status, void*), void* data) {
  function(stream, kSuccess, data);
  return kSuccess;
}

}  // extern "C"
}  // namespace stoker::virtual_gpu
