#include "engine/record/profile.hpp"

namespace lockstep {
namespace {

template <class Item, class Number>
Number total(const std::vector<Item>& items, Number Item::*field) {
  Number sum = 0;
  for (const Item& item : items) sum += item.*field;
  return sum;
}

}  // namespace

double RunProfile::total_startup_ms() const { return total(startup_ms, &NamedTimes::value_type::second); }
double RunProfile::total_run_ms() const { return total(whole_run_ms, &NamedTimes::value_type::second); }
double RunProfile::transfer_ms() const { return total(buckets, &BucketProfile::transfer_ms); }
double RunProfile::gradient_bytes() const { return total(buckets, &BucketProfile::bytes); }
int RunProfile::bucket_count() const { return total(buckets, &BucketProfile::count); }

Account RunProfile::critical_path() const {
  const double shares = total(ranks, &RankProfile::last_share);  // over 1 if ranks tied
  Account path;
  for (const RankProfile& rank : ranks) path.add(rank.when_last, shares > 0 ? 1 / shares : 0);
  return path;
}

}  // namespace lockstep
