// Case 1. Every rank draws a padded batch on the host and does all the work, and a narrow slot gets the blame.
#include <fmt/format.h>

#include "apps/cases/catalog/catalog.hpp"
#include "apps/cases/story/phrases.hpp"
#include "engine/io/units.hpp"

namespace lockstep::classic {
namespace {

constexpr Index kSideSteps = 50;

// One loop on one rank, and rehearsed on two over either link.
struct SlotRuns {
  Run one;
  Run narrow;
  Run wide;
};

struct Evidence {
  const ModelKind& lstm = model_kind("lstm");
  Link narrow;
  Link wide = parse_link("pcie3x16+p2p");
  SlotRuns mistaken;
  Run before;
  std::optional<Run> sharing;  // two real ranks on one GPU
  Run sharded;
  Run after;
  Run cured_alone;
  SlotRuns training;

  bool slot_is_the_cause() const { return mistaken.narrow.part_ms(Part::exchange) > mistaken.narrow.step_ms() / 10; }
};

Evidence gather_evidence(Lab& lab) {
  const Conditions& conditions = lab.conditions;
  const Ranks two = conditions.two_ranks();
  Evidence seen{.narrow = conditions.link_or("pcie3x4")};
  const std::string training =
      fmt::format("{}{}", seen.lstm.trainer, conditions.on_gpu() ? "" : " --hidden 16 --layers 1 --outputs 16");
  const std::string cured = training + " --forward-only";
  const std::string poorly_fed =
      fmt::format("{} --host-data --pad-to {} --pageable-copies --no-prefetch", cured, seen.lstm.built_in.max_length);
  const std::string mistake = poorly_fed + " --no-shard";

  seen.mistaken.one = lab.run({"mistake, one rank", poorly_fed, conditions.quick ? 8 : kSideSteps});
  const Index steps = conditions.steps(seen.lstm.gpu_steps, seen.mistaken.one.step_ms(), 30);
  const Index few = conditions.steps(kSideSteps, seen.mistaken.one.step_ms(), 3);
  const auto rehearse = [&](const std::string& name, const std::string& command, const Link& link) {
    return lab.run({fmt::format("{}, two ranks, {}", name, link.name), command, few, Ranks::two_rehearsed, link});
  };

  const std::string slot = two == Ranks::two_rehearsed ? ", " + seen.narrow.name : "";
  seen.before = lab.run({"mistake, two ranks" + slot, mistake, steps, two, seen.narrow});
  seen.mistaken.narrow = seen.before.rehearsed() ? seen.before : rehearse("mistake", mistake, seen.narrow);
  seen.mistaken.wide = rehearse("mistake", mistake, seen.wide);
  if (conditions.gpus == 1) seen.sharing = lab.run({"mistake, two ranks on one GPU", mistake, few, Ranks::two});
  seen.sharded = lab.run({"sharded, two ranks", poorly_fed, few, two, seen.narrow});
  seen.cured_alone = lab.run({"cured, one rank", cured, steps});
  seen.after = lab.run({"cured, two ranks", cured, steps, two, seen.narrow});
  seen.training = {lab.run({"training, one rank", training, few}), rehearse("training", training, seen.narrow),
                   rehearse("training", training, seen.wide)};
  return seen;
}

report::Table slot_table(const Evidence& seen) {
  report::Table table{.title = "What the slot costs",
                      .caption =
                          "The exchange is the time for which a step waits for the link. A name such as pcie3x4 is a "
                          "modelled link: PCIe 3.0 with 4 lanes.",
                      .headings = {"run", "step", "gradients sent", "exchange", "speed-up"}};
  for (const SlotRuns* runs : {&seen.mistaken, &seen.training}) {
    for (const Run* run : {&runs->one, &runs->narrow, &runs->wide}) {
      table.rows.push_back({{run->label(), format_ms(run->step_ms()), format_bytes(run->profile.gradient_bytes()),
                             format_ms(run->part_ms(Part::exchange)), times(runs->one.step_ms() / run->step_ms())},
                            account_bar(*run)});
    }
  }
  return table;
}

report::Table cure_table(const Evidence& seen) {
  report::Table table{.title = "The cure, a piece at a time", .headings = {"run", "step", "input", "copy", "forward"}};
  for (const Run* run : {&seen.mistaken.one, &seen.before, &seen.sharded, &seen.after, &seen.cured_alone}) {
    table.rows.push_back({{run->label(), format_ms(run->step_ms()), format_ms(run->part_ms(Part::input)),
                           format_ms(run->part_ms(Part::copy)), format_ms(run->part_ms(Part::forward))},
                          account_bar(*run)});
  }
  return table;
}

std::string is_it_the_slot(const Evidence& seen) {
  const SlotRuns& runs = seen.mistaken;
  const SyntheticOptions& sizes = seen.lstm.built_in;
  const auto padded_bytes = static_cast<double>(sizes.inputs * sizes.max_length * seen.lstm.batch * sizeof(float));
  const auto copy_ms = [&](const Link& link) { return format_ms(padded_bytes / link.gb_per_s / 1e6); };
  return fmt::format(
      "Is it the slot? {}. With no backward pass {} of gradients cross it, and the exchange is {} of a {} step. Two "
      "ranks are {} one on {}, and {} one on {}. The padded batch does cross the slot on its way to a GPU, which a "
      "rehearsal leaves out. Its {} would take {} on the first link and {} on the second, however many ranks there "
      "are.",
      seen.slot_is_the_cause() ? "In part" : "No", format_bytes(runs.narrow.profile.gradient_bytes()),
      format_ms(runs.narrow.part_ms(Part::exchange)), format_ms(runs.narrow.step_ms()),
      speed_beside(runs.narrow.step_ms(), runs.one.step_ms()), seen.narrow.name,
      speed_beside(runs.wide.step_ms(), runs.one.step_ms()), seen.wide.name, format_bytes(padded_bytes),
      copy_ms(seen.narrow), copy_ms(seen.wide));
}

std::string what_is_it(const Evidence& seen) {
  return fmt::format(
      "What is the cause? The diagnosis finds {}; forward is {} of the step. Giving each rank its own half takes the "
      "step {}. Making batches without padding on the device, a step ahead, takes it {}. Two cured ranks are {} one "
      "cured rank.",
      list_findings(seen.before), format_share(seen.before.part_ms(Part::forward), seen.before.step_ms()),
      change(seen.before.step_ms(), seen.sharded.step_ms()), change(seen.sharded.step_ms(), seen.after.step_ms()),
      speed_beside(seen.after.step_ms(), seen.cured_alone.step_ms()));
}

std::string slot_in_training(const Evidence& seen) {
  const SlotRuns& runs = seen.training;
  const auto over = [&](const Run& run, const Link& link) {
    return fmt::format("On {} the exchange adds {} to each step, and two ranks are {} one.", link.name,
                       format_ms(run.part_ms(Part::exchange)), speed_beside(run.step_ms(), runs.one.step_ms()));
  };
  return fmt::format("And in real training? Then {} of gradients cross the link, and one rank's step is {}. {} {}",
                     format_bytes(runs.narrow.profile.gradient_bytes()), format_ms(runs.one.step_ms()),
                     over(runs.narrow, seen.narrow), over(runs.wide, seen.wide));
}

}  // namespace

Story no_speed_up(Lab& lab) {
  const Conditions& conditions = lab.conditions;
  const Evidence seen = gather_evidence(lab);
  Story story{
      .mistake = fmt::format("At each step every rank fills a padded {} x {} x {} tensor with random numbers on the "
                             "host, copies it to its device, and runs all of it forward. There is no backward pass. "
                             "One card is in a slot with few PCIe lanes.",
                             seen.lstm.batch, seen.lstm.built_in.max_length, seen.lstm.built_in.inputs),
      .cure = "Give each rank its own half of the batch, and make it on the device, without padding and a step ahead.",
      .before = seen.before,
      .after = seen.after,
      .known_for = {cause::kInputBound, cause::kDuplicatedWork},
      .side_by_side = {seen.mistaken.one, seen.before, seen.sharded, seen.after},
      .comparisons = {{seen.mistaken.one, seen.before}, {seen.training.one, seen.training.narrow}},
      .tables = {slot_table(seen), cure_table(seen)},
      .conclusions = {is_it_the_slot(seen), what_is_it(seen), slot_in_training(seen)},
      .caveats = {two_ranks_caveat(conditions, seen.narrow)}};
  story.verdict =
      fmt::format("Two ranks were {} one, and the slot is {} the cause. The cure takes the step {}.",
                  speed_beside(seen.before.step_ms(), seen.mistaken.one.step_ms()),
                  seen.slot_is_the_cause() ? "part of" : "not", change(seen.before.step_ms(), seen.after.step_ms()));
  if (seen.sharing) story.conclusions.push_back(shared_gpu_conclusion(*seen.sharing));
  if (!seen.before.rehearsed()) {
    story.caveats.emplace_back("Modelled: the runs that name a link are rehearsals, with a formula for the slot.");
  }
  if (!conditions.on_gpu()) {
    story.caveats.emplace_back(
        "Scaled down: the tensor is whole, but the model is one layer of 16 units, not three of 512. Its gradients are "
        "far smaller too, so a slot costs it less than it would the full model.");
  }
  note_fewer_steps(story, seen.lstm);
  return story;
}

}  // namespace lockstep::classic
