#include <fmt/ranges.h>

#include <array>
#include <limits>

#include "api/lockstep_labs.hpp"
#include "labs/checks/checks.hpp"
#include "labs/harness/test_values.hpp"

namespace lockstep::lab {
namespace {

// A compressor, beside a record of what it still owes for each gradient. The record follows the student's choices, so
// that any of two equal values may be sent.
class CompressorTrial {
 public:
  CompressorTrial(Checker& checker, Index size, Index sent)
      : checker_(checker), owed_(size), total_(size), message_(sent) {}

  void step(const std::vector<float>& gradients, const std::string& remark = "") {
    constexpr std::size_t kMostShown = 8;
    checker_.begin(fmt::format(
        "step {} of a compressor that sends {} of {} gradients{}{}", ++steps_, message_.size(), gradients.size(),
        gradients.size() <= kMostShown ? fmt::format(", which now are {}", fmt::join(gradients, ", ")) : "", remark));
    if (!compressor_) compressor_ = checker_.solution<entry::Compression>()(std::ssize(owed_));
    std::ranges::fill(message_, SparseValue{kUnset, 0});
    compressor_->compress(gradients, message_);

    for (std::size_t i = 0; i < owed_.size(); ++i) {
      owed_[i] += gradients[i];
      total_[i] += gradients[i];
    }
    check_choice(check_indices(), gradients);
    for (const SparseValue& entry : message_) {
      check_value(entry, gradients[entry.index]);
      owed_[entry.index] = 0;
    }
  }

 private:
  static constexpr std::int32_t kUnset = std::numeric_limits<std::int32_t>::min();

  // Returns whether each gradient was sent.
  std::vector<bool> check_indices() const {
    std::vector<bool> sent(owed_.size());
    for (std::size_t place = 0; place < message_.size(); ++place) {
      const Index index = message_[place].index;
      if (index == kUnset) checker_.fail("You did not fill message[{}]. Fill every entry, even with a zero.", place);
      if (index < 0 || index >= std::ssize(sent))
        checker_.fail("message[{}] has the index {}, but the gradients are 0 to {}.", place, index, sent.size() - 1);
      if (sent[index]) checker_.fail("The message has the index {} twice.", index);
      sent[index] = true;
    }
    return sent;
  }

  std::string account_of(Index index, const std::vector<float>& gradients) const {
    if (steps_ == 1) return fmt::format("{:g}", gradients[index]);
    return fmt::format("{:g} ({:g} now, and {:g} not yet sent)", owed_[index], gradients[index],
                       owed_[index] - gradients[index]);
  }

  void check_choice(const std::vector<bool>& sent, const std::vector<float>& gradients) const {
    const auto magnitude = [&](Index index) { return std::abs(owed_[index]); };
    const Index least = std::ranges::min(message_, {}, [&](SparseValue entry) { return magnitude(entry.index); }).index;
    Index missed = least;
    for (Index i = 0; i < std::ssize(owed_); ++i) {
      if (!sent[i] && magnitude(i) > magnitude(missed)) missed = i;
    }
    if (is_near(magnitude(missed), magnitude(least))) return;
    checker_.fail("You send element {}, which is {}, but not element {}, which is {}. {}", least,
                  account_of(least, gradients), missed, account_of(missed, gradients),
                  steps_ == 1 ? "Choose the largest magnitudes, whatever their signs."
                              : "Choose by this step's gradient plus what has not been sent yet. Once a value has "
                                "been sent, nothing of it is left.");
  }

  void check_value(SparseValue entry, float gradient) const {
    if (is_near(entry.value, owed_[entry.index])) return;
    const char* hint = "";
    if (is_near(entry.value, gradient)) {
      hint = " That is this step's gradient alone, so what earlier steps left out is lost.";
    } else if (is_near(entry.value, total_[entry.index])) {
      hint = " That includes what an earlier step has sent already. Clear what you send.";
    } else if (is_near(entry.value, -owed_[entry.index])) {
      hint = " Keep the sign.";
    }
    checker_.fail("For element {} you send {:g}, and should send {:g}.{}", entry.index, entry.value, owed_[entry.index],
                  hint);
  }

  Checker& checker_;
  std::vector<float> owed_;
  std::vector<float> total_;
  std::vector<SparseValue> message_;
  std::unique_ptr<Compressor> compressor_;
  int steps_ = 0;
};

void sends_the_largest(Checker& checker) {
  CompressorTrial(checker, 6, 2).step({1, 2, 6, 3, 5, 4});
  CompressorTrial(checker, 6, 2).step({1, -7, 6, 3, -5, 4});
  CompressorTrial(checker, 1000, 10).step(random_values(1000, 0));
}

void feeds_errors_back(Checker& checker) {
  CompressorTrial small(checker, 4, 1);
  for (const std::vector<float>& gradients :
       {std::vector<float>{8, 3, 1, 0}, {1, 4, 2, 0}, {5, 1, 1, 0}, {0, 0, -9, 2}})
    small.step(gradients);
  CompressorTrial large(checker, 1000, 10);
  for (int step = 0; step < 30; ++step) large.step(random_values(1000, step));
}

void handles_ties(Checker& checker) {
  for (const Index sent : {2, 1, 5}) {
    CompressorTrial trial(checker, 5, sent);
    for (const std::vector<float>& gradients : {std::vector<float>{2, -2, 2, -2, 9}, {0, 0, 0, 0, 0}, {0, 0, 0, 0, 0}})
      trial.step(gradients);
  }
}

void keeps_layers_apart(Checker& checker) {
  CompressorTrial one(checker, 100, 5);
  CompressorTrial other(checker, 100, 5);
  for (int step = 0; step < 6; ++step)
    (step % 2 == 0 ? one : other).step(random_values(100, step), ", while a second one serves another layer");
}

void serves_a_large_layer(Checker& checker) {
  constexpr Index kSize = 1'000'000;
  CompressorTrial(checker, kSize, kSize / 10)
      .step(random_values(kSize, 0), ", which is too many for a search through all of them for each entry");
}

}  // namespace

Checks compression_checks() {
  static constexpr std::array kChecks{Check{"The first step sends the largest gradients", sends_the_largest},
                                      Check{"What is left out is sent later, and only once", feeds_errors_back},
                                      Check{"Equal values and zeros still fill the message", handles_ties},
                                      Check{"Each compressor has its own memory", keeps_layers_apart},
                                      Check{"A layer may have a million gradients", serves_a_large_layer}};
  return kChecks;
}

}  // namespace lockstep::lab
