// Writes the trace of a rank whose every microsecond a test chooses.
#pragma once

#include <nlohmann/json.hpp>

#include "engine/record/run_record.hpp"

namespace lockstep::testing {

// Times are in microseconds. The host's calls follow one another. A kernel begins when it has been launched and its
// stream is free.
class ScriptedRank {
 public:
  explicit ScriptedRank(std::optional<int> rank = std::nullopt, int ranks = 1);

  template <class Body>
  void scope(const std::string& name, const Body& body) {
    const double begin = host_;
    body();
    add("user_annotation", name, kMainThread, begin, host_);
  }

  template <class Body>
  void steps(int count, const Body& body) {
    for (int step = 0; step < count; ++step) scope("ProfilerStep#" + std::to_string(next_step++), body);
  }

  // Each operator takes the host `host_us`, and then launches one kernel.
  void forward(double kernel_us, int batch = 8);
  void backward(double kernel_us, int gradient_elements = 1000);
  void update(double kernel_us);
  void passes(double kernel_us);  // all three, of which backward takes half

  void python(double us) { host_ += us; }
  void load(double us);
  void host_operator(const std::string& name, double us);
  void upload(double us);
  void item();
  void call(const std::string& name, double us);
  // It begins when compute has got this far, and compute waits for it unless it is `hidden`.
  void allreduce(double us, int elements = 1'000'000, bool hidden = false);
  void gloo_allreduce(double us);

  std::string text() const;

  nlohmann::ordered_json document;
  double host_us = 10;
  double clock_offset_us = 0;
  int next_step = 0;
  int gpu = 0;
  bool on_gpu = true;

 private:
  static constexpr int kMainThread = 100;
  static constexpr int kBackwardThread = 101;

  void add(const std::string& category, const std::string& name, int thread, double begin, double end,
           nlohmann::ordered_json arguments = nlohmann::ordered_json::object());
  // Returns its end.
  double launch(const std::string& category, const std::string& name, int thread, double earliest, double us,
                nlohmann::ordered_json arguments = nlohmann::ordered_json::object());
  void compute(const std::string& name, int thread, double kernel_us, nlohmann::ordered_json arguments);

  double host_ = 0;
  double compute_ = 0;
  double link_ = 0;
  int correlation_ = 0;
  int sequence_ = 0;
};

RunRecord explain_traces(const std::vector<std::string>& texts);
RunRecord explain_ranks(const std::vector<ScriptedRank>& ranks);
// The causes, each with its rank if it has one, as in "input-bound:1 slow-link".
std::string causes_in(const RunRecord& run);
std::string notes_in(const RunRecord& run);

}  // namespace lockstep::testing
