// Case 4. Nine images at batch 4, and nothing tells the ranks to take different ones.
#include <fmt/format.h>

#include <algorithm>

#include "apps/cases/catalog/catalog.hpp"
#include "apps/cases/story/phrases.hpp"
#include "engine/io/units.hpp"

namespace lockstep::classic {
namespace {

constexpr Index kImages = 9;
constexpr Index kBatch = 4;
constexpr Index kFullSide = 512;

// A way to get through the images.
struct Scheme {
  Run run;
  Index batch = kBatch;  // of different images
  const char* shares = "";

  double epoch_ms() const { return run.step_ms() * static_cast<double>(ceil_div(kImages, batch)); }
};

struct Transfer {
  const char* name;
  Index bytes = 0;
  double measured_ms = 0;
  double modelled_ms = 0;
};

struct Evidence {
  Link link;
  Index side = 0;
  Scheme one;
  Scheme unsharded;
  Scheme split;
  Scheme sharded;
  std::optional<Run> sharing;  // two real ranks on one GPU
  std::vector<Transfer> scattering;
  Transfer all_scattering{"one process, in all"};
  Transfer allreduce{"two ranks: an allreduce of the gradients"};
};

// So that the steps after the warm-up are whole epochs, each with its one short batch.
Index steps_for(Index epochs, Index batch) {
  constexpr Index kLongestWarmUp = 10;
  const Index timed = epochs * ceil_div(kImages, batch);
  return timed + std::min(timed, kLongestWarmUp);
}

// One process keeps the batch, the weights and the loss on the first device, and lends the second half the work.
void cost_transfers(Lab& lab, Evidence& seen) {
  const Index images = kBatch / 2 * seen.side * seen.side * Index{sizeof(float)};
  const Index weights = seen.one.run.setup.parameters * Index{sizeof(float)};
  const std::vector<double> ms = lab.time_staged_copies({images, weights, weights / 2});
  const auto hop_ms = [&](Index bytes) {
    return seen.link.latency_us / 1e3 + static_cast<double>(bytes) / seen.link.gb_per_s / 1e6;
  };
  const auto of_images = [&](const char* name) { return Transfer{name, images, ms[0], hop_ms(images)}; };
  const auto of_weights = [&](const char* name) { return Transfer{name, weights, ms[1], hop_ms(weights)}; };
  seen.scattering = {of_images("scatter half the batch"), of_weights("replicate the weights"),
                     of_images("gather the outputs"), of_images("scatter the outputs' gradients"),
                     of_weights("bring back the weights' gradients")};
  for (const Transfer& each : seen.scattering) {
    seen.all_scattering.bytes += each.bytes;
    seen.all_scattering.measured_ms += each.measured_ms;
    seen.all_scattering.modelled_ms += each.modelled_ms;
  }
  seen.allreduce.bytes = weights;
  seen.allreduce.measured_ms = 2 * ms[2];  // a ring of two makes two hops, each with half
  seen.allreduce.modelled_ms = seen.link.allreduce_ms(static_cast<double>(weights), 2);
}

Evidence gather_evidence(Lab& lab) {
  constexpr Index kEpochs = 100;
  const Conditions& conditions = lab.conditions;
  Evidence seen{.link = conditions.link_or("pcie3x16+p2p"),
                .side = conditions.on_gpu() ? kFullSide
                        : conditions.quick  ? 48
                                            : 128};
  Index epochs = conditions.quick ? 2 : conditions.on_gpu() ? kEpochs : 4;
  const auto run = [&](const char* name, Index batch, const char* mistake, Ranks ranks) {
    return lab.run({name,
                    fmt::format("{} --size {} --images {} --batch {}{}", model_kind("conv").trainer, seen.side, kImages,
                                batch, mistake),
                    steps_for(epochs, batch), ranks, seen.link});
  };

  const Ranks two = conditions.two_ranks();
  seen.one = {run("one rank", kBatch, "", Ranks::one), kBatch, "4, 4, 1"};
  epochs = conditions.steps(3 * kEpochs, seen.one.run.step_ms(), 6) / 3;
  seen.unsharded = {run("unsharded", kBatch, " --no-shard", two), kBatch, "4+4, 4+4, 1+1"};
  seen.split = {run("split batch", kBatch, "", two), kBatch, "2+2, 2+2, 1+0"};
  seen.sharded = {run("sharded, 4 a rank", 2 * kBatch, "", two), 2 * kBatch, "4+4, 1+0"};
  if (conditions.gpus == 1) seen.sharing = run("unsharded, two ranks on one GPU", kBatch, " --no-shard", Ranks::two);
  cost_transfers(lab, seen);
  return seen;
}

report::Table epoch_table(const Evidence& seen) {
  report::Table table{.title = "An epoch of nine images",
                      .caption =
                          "An epoch is one pass over the images. 2+2 is a step in which each rank has two. Repeats are "
                          "images that the other rank had too.",
                      .headings = {"run", "images by rank", "repeats", "full batch", "last batch", "epoch", "speed-up"},
                      .columns_of_words = 2};
  for (const Scheme* scheme : {&seen.one, &seen.unsharded, &seen.split, &seen.sharded}) {
    const Run& run = scheme->run;
    table.rows.push_back({{run.label(), scheme->shares, format_share(run.profile.repeated_share, 1),
                           format_ms(run.step_ms_with(scheme->batch)), format_ms(run.step_ms_with(1)),
                           format_ms(scheme->epoch_ms()), times(seen.one.epoch_ms() / scheme->epoch_ms())},
                          {{scheme->epoch_ms()}}});
  }
  return table;
}

report::Table transfer_table(const Evidence& seen) {
  report::Table table{
      .title = "What a step moves: one process with two devices, against two ranks",
      .caption = "Each copy was timed from this device to the host and back. Only the allreduce can overlap compute.",
      .headings = {"transfer", "size", "measured copies", "modelled, " + seen.link.name}};
  std::vector<Transfer> transfers = seen.scattering;
  transfers.insert(transfers.end(), {seen.all_scattering, seen.allreduce});
  for (const Transfer& each : transfers) {
    table.rows.push_back({{each.name, format_bytes(static_cast<double>(each.bytes)), format_ms(each.measured_ms),
                           format_ms(each.modelled_ms)},
                          {{each.modelled_ms, "exchange"}}});
  }
  return table;
}

std::string about_repeats(const Evidence& seen) {
  return fmt::format(
      "Unsharded, {} of the images worked on are repeats, and two ranks are {} one. The diagnosis finds "
      "{}. Splitting each batch trains the same model, and takes an epoch {}.",
      format_share(seen.unsharded.run.profile.repeated_share, 1),
      speed_beside(seen.unsharded.epoch_ms(), seen.one.epoch_ms()), list_findings(seen.unsharded.run),
      change(seen.unsharded.epoch_ms(), seen.split.epoch_ms()));
}

std::string about_last_batch(const Evidence& seen) {
  return fmt::format(
      "The last batch is one image, which leaves a rank empty; nothing is dropped or repeated to fill it. It takes {} "
      "of the split epoch. The busier rank has 5 of the 9 images, so the speed-up can be at most 9 / 5 = 1.8x, and "
      "it was {}. Sharding with 4 images a rank is {} splitting, but it doubles the batch: two updates an epoch, not "
      "three.",
      format_share(seen.split.run.step_ms_with(1), seen.split.epoch_ms()),
      times(seen.one.epoch_ms() / seen.split.epoch_ms()), speed_beside(seen.sharded.epoch_ms(), seen.split.epoch_ms()));
}

std::string about_scattering(const Evidence& seen) {
  const Transfer& all = seen.all_scattering;
  return fmt::format(
      "One process that drives both devices, as PyTorch's DataParallel does, moves {} a step, where the allreduce of "
      "two ranks moves {}. Timed as copies here, that is {} against {}, and on a modelled {} it is {} against {}. "
      "Those copies would add {} to a split batch's {}. The split run waited {} a step for its allreduce.",
      format_bytes(static_cast<double>(all.bytes)), format_bytes(static_cast<double>(seen.allreduce.bytes)),
      format_ms(all.measured_ms), format_ms(seen.allreduce.measured_ms), seen.link.name, format_ms(all.modelled_ms),
      format_ms(seen.allreduce.modelled_ms), format_share(all.measured_ms, seen.split.run.step_ms_with(kBatch)),
      format_ms(seen.split.run.step_ms_with(kBatch)), format_ms(seen.split.run.part_ms(Part::exchange)));
}

}  // namespace

Story twice_as_long(Lab& lab) {
  const Evidence seen = gather_evidence(lab);
  Story story{
      .mistake =
          fmt::format("A convolutional network trains on nine images of {0} x {0} at batch 4, and each of two ranks "
                      "processes all nine.",
                      seen.side),
      .cure = "Shard the data: give each image to only one rank. At the same batch, that splits every batch in two.",
      .before = seen.unsharded.run,
      .after = seen.split.run,
      .known_for = {cause::kDuplicatedWork},
      .side_by_side = {seen.one.run, seen.unsharded.run, seen.split.run},
      .comparisons = {{seen.one.run, seen.unsharded.run}, {seen.one.run, seen.split.run}},
      .tables = {epoch_table(seen), transfer_table(seen)},
      .verdict =
          fmt::format("With every rank on all the images, two ranks were {} one. Sharing them out takes an epoch {}.",
                      speed_beside(seen.unsharded.epoch_ms(), seen.one.epoch_ms()),
                      change(seen.unsharded.epoch_ms(), seen.split.epoch_ms())),
      .conclusions = {about_repeats(seen), about_last_batch(seen), about_scattering(seen)},
      .caveats = {two_ranks_caveat(lab.conditions, seen.link),
                  "Modelled: the step of one process with two devices. It was not run; its transfers, in fp32, are "
                  "added up from copies on one device and from the link's formula."}};
  if (seen.sharing) story.conclusions.push_back(shared_gpu_conclusion(*seen.sharing));
  if (seen.side < kFullSide)
    story.caveats.push_back(fmt::format("Scaled down: images of {} pixels a side, not {}.", seen.side, kFullSide));
  return story;
}

}  // namespace lockstep::classic
