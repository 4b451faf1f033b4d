#include "apps/mystery/output.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "apps/cli/explanation.hpp"
#include "engine/io/units.hpp"
#include "engine/report/page.hpp"
#include "engine/report/sections/sections.hpp"

namespace lockstep::mystery {
namespace {

report::Table choices_table() {
  report::Table table{
      .title = "The possible answers", .headings = {"--answer", "--rank", "meaning"}, .columns_of_words = 3};
  for (const Suspect& suspect : kSuspects)
    table.rows.push_back({{suspect.cause, suspect.has_culprit ? "0 or 1" : "", suspect.meaning}});
  return table;
}

// The report's sections would mark the rank that a finding blames.
RunRecord measurements_of(const RunRecord& run) {
  return {.result = run.result, .profile = run.profile, .timeline = run.timeline};
}

std::string verdict_on(const Answer& given, const Answer& planted) {
  if (given == planted) return fmt::format("Right: the answer is {}.", describe(planted));
  if (given.cause == planted.cause) {
    return fmt::format(
        "The cause is right, but not the rank: the answer is {}. The rank that waits is the healthy one.",
        describe(planted));
  }
  return fmt::format("Not right: the answer is {}.", describe(planted));
}

}  // namespace

std::string question_page(std::uint32_t seed, const RunRecord& run) {
  using report::element;
  constexpr std::size_t kMostSpans = 4000;
  const RunRecord clues = measurements_of(run);
  const std::string title = fmt::format("Mystery {}", seed);
  const std::string header =
      element("p", element("b", "Lockstep") + element("span", title), "masthead") +
      element("h1", fmt::format("A step takes {}. What wastes most of its time, and is one rank at fault?",
                                format_ms(clues.step_ms()))) +
      element("p",
              fmt::format("Two ranks train an LSTM on a batch of {} sequences, with a CPU core each. The link between "
                          "them is simulated, and may or may not be fast enough.",
                          clues.profile.batch),
              "lead");
  const auto section = [](const char* heading, const std::string& html) {
    return element("section", element("h2", heading) + html);
  };
  const std::string bars = report::figure_html(report::draw_account_bars({&clues, 1}, "Each rank's step"));
  const std::string clues_html =
      element("div", report::table_html(report::work_table(clues)), "card") +
      element("div", element("details", element("summary", "A hint: the average of all steps") + bars), "card");
  const std::string how_to_answer = element("pre", "lockstep mystery FOLDER --answer CAUSE [--rank N]");
  return report::whole_page(
      title, element("header", header) + section("Timeline", report::timeline_html(clues, kMostSpans)) +
                 section("More clues", clues_html) +
                 section("Your answer", element("div", report::table_html(choices_table()) + how_to_answer, "card")));
}

std::string choices_text() { return table_text(choices_table()); }

std::string describe(const Answer& answer) {
  return answer.rank ? fmt::format("{}, with rank {} at fault", answer.cause, *answer.rank) : answer.cause;
}

Json answer_json(const Answer& answer) {
  return {{"cause", answer.cause}, {"rank", answer.rank ? Json(*answer.rank) : Json()}};
}

std::string marking_text(const Answer& given, const Answer& planted, const RunRecord& run) {
  std::string text =
      labelled("", verdict_on(given, planted)) + "\n" + labelled("How it shows  ", find_suspect(planted.cause)->sign);
  if (given.cause != planted.cause) {
    const bool also_found = run.finding(given.cause) != nullptr;
    text += labelled("Your answer   ", also_found ? fmt::format("The run has {} too, but it costs only {} a step.",
                                                                given.cause, format_ms(run.cost_ms(given.cause)))
                                                  : fmt::format("With {} you would have seen this: {}", given.cause,
                                                                find_suspect(given.cause)->sign));
  }
  RunRecord steps = run;  // the mystery is not about the start-up
  steps.profile.whole_run_ms.clear();
  steps.profile.startup_ms.clear();
  return text + table_text(report::work_table(run)) + explanation(steps);
}

}  // namespace lockstep::mystery
