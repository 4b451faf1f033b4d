#include <list>

#include "kernels/graph/graph.hpp"
#include "kernels/runtime/cuda_stream.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/trial.hpp"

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

class CudaGraph final : public Graph {
 public:
  explicit CudaGraph(CudaStream& stream) : stream_(stream) {}

  void record(const GraphWork& work) override {
    Stopwatch_ watch;
    const Recording recording = capture(stream_, work);
    watch.lap(laps_, 0);
    std::size_t nodes = 0;
    check_cuda(cudaGraphGetNodes(recording.get(), nullptr, &nodes), "counting a graph's launches");
    int skip = trying("rotate") ? 2 : 0;
    for (auto each = executables_.begin(); each != executables_.end(); ++each) {
      if (each->nodes != nodes || skip-- > 0 || !update(*each, recording)) continue;
      executables_.splice(executables_.begin(), executables_, each);
      watch.lap(laps_, 1);
      return;
    }
    Executable fresh{.nodes = nodes};
    check_cuda(cudaGraphInstantiateWithFlags(OutHandle(fresh.graph), recording.get(), 0), "preparing a graph");
    executables_.push_front(std::move(fresh));
    if (executables_.size() > kMostExecutables) executables_.pop_back();
    watch.lap(laps_, 2);
    laps_.nodes = nodes;
  }

  void replay() override {
    require(!executables_.empty(), "a graph is recorded before it is replayed");
    Stopwatch_ watch;
    check_cuda(cudaGraphLaunch(executables_.front().graph.get(), stream_.native()), "launching a graph");
    watch.lap(laps_, 3);
  }

 private:
  // cuBLAS launches one kernel or two for a product, depending on its sizes, so a few forms of the work take turns.
  static constexpr std::size_t kMostExecutables = 16;

  struct Executable {
    Handle<cudaGraphExec_t, cudaGraphExecDestroy> graph;
    std::size_t nodes = 0;
  };

  // False if the recording has another form.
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
  std::list<Executable> executables_;  // the latest first
  Laps_ laps_;
};

}  // namespace

std::unique_ptr<Graph> make_cuda_graph(CudaStream& stream) { return std::make_unique<CudaGraph>(stream); }

}  // namespace lockstep
