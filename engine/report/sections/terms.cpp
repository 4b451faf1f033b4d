// What the page's words mean, since a report is often read by someone who does not have the manual.
#include <array>
#include <string>
#include <utility>

#include "engine/report/sections/sections.hpp"

namespace lockstep::report {
namespace {

constexpr auto kTerms = std::to_array<std::pair<const char*, const char*>>({
    {"step", "One update of the weights: forward, backward and the optimizer, on one batch of samples."},
    {"rank", "One process of the job. Each has a copy of the model, and works on its share of the batch."},
    {"device, host", "The device computes: a GPU, or some CPU cores. The host is the CPU that gives it its work."},
    {"kernel", "A function that runs on the GPU. The host launches it, which puts it in the GPU's queue."},
    {"token", "One element of one sequence. A sequence model's work grows with its tokens."},
    {"allreduce", "The operation that sums the ranks' gradients and gives each rank the sum. It needs all the ranks."},
    {"link", "What carries bytes between ranks. Its latency is the time of one hop from a rank to the next."},
    {"bucket", "A group of gradients that is summed in one allreduce."},
    {"hidden", "Transfer that ran at the same time as compute, and so delayed nothing. The rest is exposed."},
    {"rehearsal", "A run in which one process plays one of several ranks, and a formula stands in for the link."},
    {"warm-up", "The first steps, which are slower than the rest and are not timed."},
});

std::string definition(const char* term, const char* meaning) {
  return element("dt", term) + element("dd", escape(meaning));
}

}  // namespace

std::string terms_html() {
  std::string words;
  for (const auto& [term, meaning] : kTerms) words += definition(term, meaning);
  std::string parts;
  for (const PartLook& look : kParts) parts += definition(look.label, look.meaning);
  return element("div", element("dl", words, "terms") + element("dl", parts, "terms"), "card");
}

}  // namespace lockstep::report
