#include "kernels/graph/graph.hpp"
#include "kernels/runtime/cuda_stream.hpp"

namespace lockstep {
namespace {

class CudaGraph final : public Graph {
 public:
  CudaGraph(CudaStream& stream, const GraphWork& work) : stream_(stream) {
    Handle<cudaGraph_t, cudaGraphDestroy> recorded;
    // The capture is relaxed so that the work may allocate, and other threads may go on calling CUDA.
    check_cuda(cudaStreamBeginCapture(stream.native(), cudaStreamCaptureModeRelaxed), "starting to record a graph");
    std::exception_ptr failure;
    try {
      work(stream);
    } catch (const std::exception&) {
      failure = std::current_exception();  // the stream is of no use until the recording has ended
    }
    const cudaError_t status = cudaStreamEndCapture(stream.native(), OutHandle(recorded));
    if (failure) std::rethrow_exception(failure);
    check_cuda(status, "recording a graph");
    check_cuda(cudaGraphInstantiateWithFlags(OutHandle(graph_), recorded.get(), 0), "preparing a graph");
  }

  void replay() override { check_cuda(cudaGraphLaunch(graph_.get(), stream_.native()), "launching a graph"); }

 private:
  CudaStream& stream_;
  Handle<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

}  // namespace

std::unique_ptr<Graph> record_cuda_graph(CudaStream& stream, const GraphWork& work) {
  return std::make_unique<CudaGraph>(stream, work);
}

}  // namespace lockstep
