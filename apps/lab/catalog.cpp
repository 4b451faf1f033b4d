#include "apps/lab/catalog.hpp"

#include <fmt/ranges.h>

#include "engine/io/files.hpp"
#include "labs/checks/checks.hpp"
#include "labs/embedded_files.hpp"
#include "labs/training/parts.hpp"

namespace lockstep::lab {
namespace {

// The bucket's size is that of one layer.
constexpr const char* kSixLayers = "--inputs 256 --outputs 256 --layers 6 --bucket-mib 0.251 --max-length 1 ";

Contender yours(const std::string& meaning, decltype(Contender::use) use, const std::string& flags = "") {
  return {.name = "yours", .meaning = meaning, .use = use, .flags = flags, .is_students = true};
}

std::vector<Lab> make_labs() {
  const std::string six_layers = kSixLayers;
  return {
      {.name = "backward",
       .title = "a layer's backward",
       .checks = backward_checks(),
       .crash_hint = "Is dx there? Ask op.dx.present().",
       .training = "4 layers of 64 units, on one rank, with each batch in two halves",
       .flags = "--inputs 64 --outputs 64 --layers 4 --max-length 1 --batch 256 --accumulate 2 --steps 40",
       .contenders = {yours("your backward in each tanh layer", use_backward),
                      {"engine", "Lockstep's, which calls a library's matrix products"}}},
      {.name = "allocator",
       .title = "a caching allocator",
       .checks = allocator_checks(),
       .crash_hint = "The host cannot read or write the driver's memory, so keep your records outside it.",
       .training = "6 layers of 64 units, on one rank, with batches that change in size",
       .flags = "--inputs 64 --outputs 64 --layers 6 --lengths random --max-length 100 --batch 32 --steps 40",
       .contenders = {yours("every tensor comes from your allocator", use_allocator),
                      {"engine", "Lockstep's caching allocator"},
                      {"no-cache", "every tensor comes from the driver", nullptr, "--raw-allocation"}}},
      {.name = "allreduce",
       .title = "ring allreduce from sends and receives",
       .checks = allreduce_checks(),
       .ranks = 2,
       .training = "6 layers of 256 units, on two ranks",
       .flags = six_layers + "--batch 128 --steps 40 --no-overlap",
       .contenders = {yours("your ring sums each layer's gradients, after backward", use_allreduce),
                      {"engine", "the MPI library's allreduce does"}}},
      {.name = "buckets",
       .title = "buckets that overlap backward",
       .checks = bucket_checks(),
       .crash_hint = "Has each event been made, with make_event()?",
       .ranks = 2,
       .training = "6 layers of 256 units, on two ranks whose link is slowed to 50 MB/s",
       .flags = six_layers + "--batch 1536 --steps 16 --slow-link 50MB/s,10us",
       .contenders = {yours("your buckets", use_buckets),
                      {"engine", "Lockstep's buckets"},
                      {"no-overlap", "nothing is sent until backward has ended", nullptr, "--no-overlap"}}},
      {.name = "sharded",
       .title = "a sharded optimizer",
       .checks = sharded_checks(),
       .ranks = 2,
       .training = "6 layers of 512 units, on two ranks",
       .flags = fmt::format("--inputs 512 --outputs 512 --layers 6 --max-length 1 --batch 32 --steps 30 --clip {}",
                            kLabMaxNorm),
       // The run's own optimizer goes unused, and SGD takes no memory.
       .contenders = {yours("your optimizer", use_sharded_optimizer, "--optimizer sgd"),
                      {"engine", "Lockstep's sharded optimizer", nullptr, "--exchange sharded"},
                      {"unsharded", "an allreduce, and all of Adam on each rank"}}},
      {.name = "compression",
       .title = "compression with error feedback",
       .checks = compression_checks(),
       .ranks = 2,
       .training = "3 layers of 128 units, by SGD, on two ranks whose link is slowed to 10 MB/s",
       .flags = "--inputs 128 --outputs 128 --layers 3 --bucket-mib 0.063 --max-length 1 --batch 128 --steps 100 "
                "--optimizer sgd --lr 1 --slow-link 10MB/s,10us",
       .contenders = {yours(fmt::format("your compressor sends one gradient in {}", kLabCompression), use_compressor),
                      {"engine", "Lockstep's compression, PowerSGD", nullptr, "--exchange powersgd"},
                      {"no-feedback", "yours, made anew at each step so that it forgets", use_forgetful_compressor, "",
                       true},
                      {"whole", "every gradient is sent"}},
       .same_losses = false},
      {.name = "kernel",
       .title = "a GPU kernel from naive to fast",
       .checks = kernel_checks(),
       .gpu_checks = kernel_checks_on_gpu(),
       .crash_hint = "Reach a, b and c only through load() and store().",
       .training = "4 layers of 1024 units, on the GPU",
       .flags = "--inputs 1024 --outputs 1024 --layers 4 --max-length 1 --batch 4096 --steps 40",
       .contenders = {yours("your stage 4 does each tanh layer's forward product", use_kernel),
                      {"engine", "cuBLAS does", use_library_kernel}}},
  };
}

}  // namespace

const std::vector<Lab>& all_labs() {
  static const std::vector<Lab> labs = make_labs();
  return labs;
}

const Lab& lab_named(const std::string& name) {
  std::vector<std::string> names;
  for (const Lab& lab : all_labs()) {
    if (lab.name == name) return lab;
    names.push_back(lab.name);
  }
  throw InputError(fmt::format("there is no lab \"{}\"; the labs are {}", name, fmt::join(names, ", ")));
}

std::string_view starter_of(const Lab& lab) {
  for (const auto& file : kEmbeddedFiles) {
    if (file.name == "starters/" + lab.name + ".cpp") return file.text;
  }
  throw std::logic_error("the lab " + lab.name + " has no starter");
}

void write_headers(const std::filesystem::path& folder) {
  for (const auto& file : kEmbeddedFiles) {
    const std::filesystem::path path = folder / file.name;
    if (path.extension() != ".hpp") continue;
    create_directories(path.parent_path());
    OutputFile header(path);
    header.write(file.text);
    header.flush();
  }
}

}  // namespace lockstep::lab
