// Streams, events and graphs.
#include <set>

#include "context.h"

struct CUevent_st {
  CUstream stream = nullptr;
  long long mark = 0;  // the work of that stream which it follows
  bool timed = false;
};

struct CUgraphExec_st {
  std::map<CUgraphNode, size_t> kernels;
  std::vector<Work> work;
};

thread_local CUstream capturing;

namespace {

constexpr size_t queue_limit = 1024;

std::set<CUgraphNode> live_nodes;

long long end_of(CUstream stream) { return stream->done + stream->queue.size(); }

CUresult advance(CUstream stream, long long mark) {
  for (; stream->done < mark; stream->done++) {
    const Work work = std::move(stream->queue.front());
    stream->queue.pop_front();
    if (!current->failure) current->failure = work();
  }
  return current->failure;
}

}  // namespace

CUresult enqueue(CUstream stream, Work work, bool is_kernel) {
  if (CUgraph graph = stream->graph) {
    if (stream->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    live_nodes.insert(stream->leaf = &graph->nodes.emplace_back(CUgraphNode_st{std::move(work), graph->nodes.size(), is_kernel}));
    return CUDA_SUCCESS;
  }
  stream->queue.push_back(std::move(work));
  return stream->queue.size() < queue_limit ? CUDA_SUCCESS : advance(stream, end_of(stream));
}

#pragma GCC visibility push(default)
extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return in_context([=] {
    (*stream = new CUstream_st)->context = current;
    return flags == CU_STREAM_NON_BLOCKING ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return on_stream(stream, [=] {
    if (stream->graph) return stream->invalidated = true, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return counts->waits++, advance(stream, end_of(stream));
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return in_context([=] { return *event = new CUevent_st{nullptr, 0, !(flags & CU_EVENT_DISABLE_TIMING)}, CUDA_SUCCESS; });
}

// Each piece of work counts as a millisecond.
CUresult cuEventElapsedTime(float* milliseconds, CUevent first, CUevent last) {
  return in_context([=] {
    if (!first->timed || !last->timed || !first->stream || !last->stream) return CUDA_ERROR_INVALID_HANDLE;
    return *milliseconds = last->mark - first->mark, last->stream->done < last->mark ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
  });
}

// Events in a graph are not simulated.
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return on_stream(stream, [=] { return stream->graph ? CUDA_ERROR_NOT_SUPPORTED : (*event = {stream, end_of(stream), event->timed}, CUDA_SUCCESS); });
}

CUresult cuEventSynchronize(CUevent event) {
  return outside_capture([=] {
    if (!event->stream || event->stream->done >= event->mark) return CUDA_SUCCESS;
    return counts->waits++, advance(event->stream, event->mark);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return on_stream(stream, [=] {
    if (stream->graph) return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    if (planted("refused:uploads")) return CUDA_ERROR_NOT_SUPPORTED;
    if (!event->stream || planted("wrong:uploads")) return CUDA_SUCCESS;
    if (!stream->queue.empty()) counts->overlaps++;
    return enqueue(stream, [then = *event] { return advance(then.stream, then.mark); });
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return on_stream(stream, [=] {
    if (stream->graph || capturing) return CUDA_ERROR_ILLEGAL_STATE;
    if (mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) return CUDA_ERROR_NOT_SUPPORTED;
    stream->graph = new CUgraph_st, stream->leaf = nullptr, stream->invalidated = false, stream->capturer = std::this_thread::get_id();
    return capturing = stream, CUDA_SUCCESS;
  });
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*, CUgraph*, const CUgraphNode** leaves, size_t* count) {
  return on_stream(stream, [=] {
    *status = !stream->graph ? CU_STREAM_CAPTURE_STATUS_NONE : stream->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (*status == CU_STREAM_CAPTURE_STATUS_ACTIVE) *leaves = &stream->leaf, *count = stream->leaf != nullptr;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return on_stream(stream, [=] {
    if (!stream->graph) return CUDA_ERROR_ILLEGAL_STATE;
    if (stream->capturer != std::this_thread::get_id()) return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    *graph = stream->invalidated ? nullptr : stream->graph;
    stream->graph = nullptr, capturing = nullptr;
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  return in_context([=] {
    if (planted("refused:graphs")) return CUDA_ERROR_OUT_OF_MEMORY;
    *ready = new CUgraphExec_st;
    for (CUgraphNode_st& node : graph->nodes) {
      if ((*ready)->work.push_back(node.work); node.is_kernel) (*ready)->kernels[&node] = node.place;
    }
    return counts->recordings++, counts->graphs++, CUDA_SUCCESS;
  });
}

// The node must still be in its graph. Launches that have been queued keep the old arguments.
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec ready, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* launch) {
  return in_context([=] {
    if (!live_nodes.count(node) || !ready->kernels.count(node)) return CUDA_ERROR_INVALID_VALUE;
    counts->replacements++;
    return planted("wrong:graphs") ? CUDA_SUCCESS : prepare_launch(*launch, &ready->work[ready->kernels[node]]);
  });
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
  return on_stream(stream, [=] {
    if (stream->graph) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    counts->replays++, counts->replayed += ready->work.size();
    if (CUresult result; !launch_by_number(stream, &result)) return result;
    return enqueue(stream, [all = ready->work] {
      for (const Work& work : all) {
        if (const CUresult result = work()) return result;
      }
      return planted("fault:graphs") ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
    });
  });
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
  return in_context([=] { return delete ready, counts->graphs--, CUDA_SUCCESS; });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return in_context([=] {
    for (CUgraphNode_st& node : graph->nodes) live_nodes.erase(&node);
    return delete graph, CUDA_SUCCESS;
  });
}

}  // extern "C"
