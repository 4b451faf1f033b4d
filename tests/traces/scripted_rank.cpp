#include "tests/traces/scripted_rank.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/kineto/traced_run.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {

using Fields = nlohmann::ordered_json;

ScriptedRank::ScriptedRank(std::optional<int> rank, int ranks) : document{{"schemaVersion", 1}} {
  if (rank) document["distributedInfo"] = {{"backend", "nccl"}, {"rank", *rank}, {"world_size", ranks}};
  document["traceEvents"] = Fields::array();
}

void ScriptedRank::add(const std::string& category, const std::string& name, int thread, double begin, double end,
                       Fields arguments) {
  document["traceEvents"].push_back({{"ph", "X"},
                                     {"cat", category},
                                     {"name", name},
                                     {"pid", 100},
                                     {"tid", thread},
                                     {"ts", begin + clock_offset_us},
                                     {"dur", end - begin},
                                     {"args", arguments}});
}

double ScriptedRank::launch(const std::string& category, const std::string& name, int thread, double earliest,
                            double us, Fields arguments) {
  add("cuda_runtime", category == "kernel" ? "cudaLaunchKernel" : "cudaMemcpyAsync", thread, host_ - 1, host_,
      {{"correlation", ++correlation_}});
  arguments.update({{"correlation", correlation_}, {"device", gpu}});
  const double begin = std::max(host_, earliest);
  add(category, name, 7, begin, begin + us, arguments);
  return begin + us;
}

void ScriptedRank::compute(const std::string& name, int thread, double kernel_us, Fields arguments) {
  const double us = on_gpu ? host_us : kernel_us;
  add("cpu_op", name, thread, host_, host_ + us, std::move(arguments));
  host_ += us;
  if (on_gpu) compute_ = launch("kernel", "kernel of " + name, thread, compute_, kernel_us);
}

void ScriptedRank::forward(double kernel_us, int batch) {
  compute("aten::linear", kMainThread, kernel_us, {{"Sequence number", sequence_++}, {"Input Dims", {{batch, 16}}}});
}

void ScriptedRank::backward(double kernel_us, int gradient_elements) {
  compute("autograd::engine::evaluate_function: AddmmBackward0", kBackwardThread, kernel_us, Fields::object());
  add("cpu_op", "torch::autograd::AccumulateGrad", kBackwardThread, host_ - 0.5, host_,
      {{"Input Dims", Fields::array({Fields::array({gradient_elements})})}, {"Input type", {"float"}}});
}

void ScriptedRank::update(double kernel_us) {
  scope("Optimizer.step#SGD.step", [&] { compute("aten::_foreach_add_", kMainThread, kernel_us, Fields::object()); });
}

void ScriptedRank::passes(double kernel_us) {
  for (int layer = 0; layer < 2; ++layer) forward(0.2 * kernel_us);
  for (int layer = 0; layer < 2; ++layer) backward(0.25 * kernel_us);
  update(0.1 * kernel_us);
}

void ScriptedRank::load(double us) {
  scope("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", [&] { python(us); });
}

void ScriptedRank::host_operator(const std::string& name, double us) {
  add("cpu_op", name, kMainThread, host_, host_ + us);
  host_ += us;
}

void ScriptedRank::upload(double us) {
  const double begin = host_++;
  compute_ = launch("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", kMainThread, compute_, us, {{"bytes", 4e6}});
  call("cudaStreamSynchronize", compute_ - host_);
  add("cpu_op", "aten::to", kMainThread, begin, host_);
}

void ScriptedRank::item() {
  const double begin = host_;
  call("cudaStreamSynchronize", std::max(compute_ - host_, 1.0));
  add("cpu_op", "aten::item", kMainThread, begin, host_);
}

void ScriptedRank::call(const std::string& name, double us) {
  add("cuda_runtime", name, kMainThread, host_, host_ + us, {{"correlation", ++correlation_}});
  host_ += us;
}

void ScriptedRank::allreduce(double us, int elements, bool hidden) {
  ++host_;
  link_ = launch("kernel", "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", kBackwardThread,
                 std::max(compute_, link_), us, {{"In msg nelems", elements}, {"dtype", "Float"}});
  if (!hidden) compute_ = link_;
}

void ScriptedRank::gloo_allreduce(double us) {
  add("user_annotation", "gloo:all_reduce", 200, host_, host_ + us,
      {{"Input Dims", Fields::array({Fields::array({1'000'000})})}, {"Input type", {"float"}}});
  host_ += us;
}

std::string ScriptedRank::text() const { return document.dump(); }

RunRecord explain_traces(const std::vector<std::string>& texts) {
  const TemporaryFolder folder;
  for (std::size_t index = 0; index < texts.size(); ++index) folder.write(fmt::format("{}.json", index), texts[index]);
  return kineto::read_traced_run({folder.path()});
}

RunRecord explain_ranks(const std::vector<ScriptedRank>& ranks) {
  std::vector<std::string> texts(ranks.size());
  std::ranges::transform(ranks, texts.begin(), &ScriptedRank::text);
  return explain_traces(texts);
}

std::string causes_in(const RunRecord& run) {
  std::string causes;
  for (const Finding& finding : run.diagnosis.findings)
    causes += (causes.empty() ? "" : " ") + finding.cause + (finding.rank ? fmt::format(":{}", *finding.rank) : "");
  return causes;
}

std::string notes_in(const RunRecord& run) { return fmt::to_string(fmt::join(run.diagnosis.notes, " ")); }

}  // namespace lockstep::testing
