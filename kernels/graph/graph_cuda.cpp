#include <array>
#include <list>
#include <vector>

#include "kernels/graph/graph.hpp"
#include "kernels/runtime/cuda/driver_function.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"

namespace lockstep {
namespace {

using Recording = Handle<cudaGraph_t, cudaGraphDestroy>;

Recording capture(CudaStream& stream, const GraphWork& work) {
  Recording recording;
  // The capture is relaxed so that the work may allocate, and other threads may go on calling CUDA.
  check_cuda(cudaStreamBeginCapture(stream.native(), cudaStreamCaptureModeRelaxed), "starting to record a graph");
  std::exception_ptr failure;
  try {
    work(stream);
  } catch (const std::exception&) {
    failure = std::current_exception();  // the stream is of no use until the recording has ended
  }
  const cudaError_t status = cudaStreamEndCapture(stream.native(), OutHandle(recording));
  if (failure) {
    cudaGetLastError();  // or the next launch's check would report the unfinished recording
    std::rethrow_exception(failure);
  }
  check_cuda(status, "recording a graph");
  return recording;
}

// The kind of each edge. From CUDA 12.3 on, one may let a kernel start before the one that it follows has ended.
std::vector<int> edge_types_of([[maybe_unused]] const Recording& recording) {
  std::vector<int> types;
#if CUDART_VERSION >= 12030
#if CUDART_VERSION >= 13000
  const auto get_edges = cudaGraphGetEdges;
#else
  const auto get_edges = cudaGraphGetEdges_v2;
#endif
  constexpr int kFirstDriverWithTypes = 12030;
  if (driver_cuda_version() < kFirstDriverWithTypes) return types;
  std::size_t count = 0;
  check_cuda(get_edges(recording.get(), nullptr, nullptr, nullptr, &count), "counting a graph's edges");
  if (count == 0) return types;
  std::vector<cudaGraphNode_t> from(count);
  std::vector<cudaGraphNode_t> to(count);
  std::vector<cudaGraphEdgeData> edges(count);
  check_cuda(get_edges(recording.get(), from.data(), to.data(), edges.data(), &count), "listing a graph's edges");
  for (const cudaGraphEdgeData& edge : edges) types.insert(types.end(), {edge.type, edge.from_port});
#endif
  return types;
}

class CudaGraph final : public Graph {
 public:
  explicit CudaGraph(CudaStream& stream) : stream_(stream) {}

  void record(const GraphWork& work) override {
    const Recording recording = capture(stream_, work);
    Form form = form_of(recording);
    for (auto each = executables_.begin(); each != executables_.end(); ++each) {
      if (each->form != form || !update(*each, recording)) continue;
      executables_.splice(executables_.begin(), executables_, each);
      return;
    }
    Executable fresh{.form = std::move(form)};
    check_cuda(cudaGraphInstantiateWithFlags(OutHandle(fresh.graph), recording.get(), 0), "preparing a graph");
    executables_.push_front(std::move(fresh));
    if (executables_.size() > kMostExecutables) executables_.pop_back();
  }

  void replay() override {
    require(!executables_.empty(), "a graph is recorded before it is replayed");
    check_cuda(cudaGraphLaunch(executables_.front().graph.get(), stream_.native()), "launching a graph");
  }

 private:
  // cuBLAS chooses a product's kernels by its sizes, so several forms of the work take turns.
  static constexpr std::size_t kMostExecutables = 64;

  // What an update must leave as it is. The driver accepts one of cuBLAS's kernels in place of another, or the same in
  // other clusters. But on an H200 with CUDA 13.0 the graph then gave wrong values, or an illegal instruction.
  struct Form {
    struct Kernel {
      const void* function = nullptr;
      std::array<unsigned, 3> block{};
      unsigned shared_bytes = 0;
      std::array<unsigned, 3> cluster{};

      bool operator==(const Kernel&) const = default;
    };

    std::vector<Kernel> kernels;  // by node; empty for one of another kind
    std::vector<int> edge_types;

    bool operator==(const Form&) const = default;
  };

  struct Executable {
    Handle<cudaGraphExec_t, cudaGraphExecDestroy> graph;
    Form form;
  };

  Form form_of(const Recording& recording) const {
    std::size_t count = 0;
    check_cuda(cudaGraphGetNodes(recording.get(), nullptr, &count), "counting a graph's nodes");
    std::vector<cudaGraphNode_t> nodes(count);
    if (count > 0) check_cuda(cudaGraphGetNodes(recording.get(), nodes.data(), &count), "listing a graph's nodes");
    Form form{.edge_types = edge_types_of(recording)};
    for (cudaGraphNode_t node : nodes) {
      cudaGraphNodeType type{};
      check_cuda(cudaGraphNodeGetType(node, &type), "reading a graph's node");
      form.kernels.push_back(type == cudaGraphNodeTypeKernel ? kernel_of(node) : Form::Kernel{});
    }
    return form;
  }

  Form::Kernel kernel_of(cudaGraphNode_t node) const {
    constexpr int kFirstWithClusters = 90;
    CUDA_KERNEL_NODE_PARAMS launched{};
    read_launch_(node, &launched);
    CUkernelNodeAttrValue attribute{};
    if (stream_.device().compute_capability >= kFirstWithClusters) {
      read_attribute_(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &attribute);
    }
    return {launched.func != nullptr ? static_cast<const void*>(launched.func) : launched.kern,
            {launched.blockDimX, launched.blockDimY, launched.blockDimZ},
            launched.sharedMemBytes,
            {attribute.clusterDim.x, attribute.clusterDim.y, attribute.clusterDim.z}};
  }

  // False if the driver cannot make this change in place.
  static bool update(const Executable& executable, const Recording& recording) {
    cudaGraphExecUpdateResultInfo result{};
    const cudaError_t status = cudaGraphExecUpdate(executable.graph.get(), recording.get(), &result);
    if (status == cudaErrorGraphExecUpdateFailure) {
      cudaGetLastError();
      return false;
    }
    check_cuda(status, "updating a graph");
    return true;
  }

  CudaStream& stream_;
  // The runtime's own version knows only the kernels of this program, and not cuBLAS's.
  DriverFunction<CUgraphNode, CUDA_KERNEL_NODE_PARAMS*> read_launch_{"cuGraphKernelNodeGetParams"};
  DriverFunction<CUgraphNode, CUkernelNodeAttrID, CUkernelNodeAttrValue*> read_attribute_{
      "cuGraphKernelNodeGetAttribute"};
  std::list<Executable> executables_;  // the latest first
};

}  // namespace

std::unique_ptr<Graph> make_cuda_graph(CudaStream& stream) { return std::make_unique<CudaGraph>(stream); }

}  // namespace lockstep
