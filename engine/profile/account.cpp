#include "engine/profile/account.hpp"

#include <algorithm>
#include <numeric>

namespace lockstep {
namespace {

Part part_of(Activity activity) {
  switch (activity) {
    case Activity::input: return Part::input;
    case Activity::copy: return Part::copy;
    case Activity::forward: return Part::forward;
    case Activity::backward: return Part::backward;
    case Activity::exchange: return Part::exchange;
    case Activity::optimizer: return Part::optimizer;
    case Activity::allocator: return Part::allocator;
    case Activity::whole_steps: return Part::forward;
  }
  return Part::other;
}

// Books `ms` of the compute stream's time, which the host queued between `from` and `to`. What the host spent in that
// interval on the loader or the driver is booked as such, and the rest as `part`.
void book(Account& account, const StepTimeline& timeline, Part part, double ms, Clock::time_point from,
          Clock::time_point to) {
  for (const Span& span : timeline.spans) {
    if (span.track != Track::host || span.host_end <= from || span.host_end > to) continue;
    const double stalled = std::min(ms, ms_between(span.host_begin, span.host_end));
    account[part_of(span.activity)] += stalled;
    ms -= stalled;
  }
  account[part] += ms;
}

}  // namespace

Account account_for(const StepTimeline& timeline, DeviceKind device) {
  Account account{.step_ms = timeline.step_ms};
  // Between spans nothing is queued: a GPU is idle, waiting for the host, while a CPU is itself the host.
  const Part between = device == DeviceKind::cuda ? Part::launch : Part::other;
  double device_ms = 0;
  Clock::time_point host_time = Clock::time_point::min();
  for (const Span& span : timeline.spans) {
    if (span.track != Track::compute) continue;
    book(account, timeline, between, span.begin_ms - device_ms, host_time, span.host_begin);
    book(account, timeline, part_of(span.activity), span.end_ms - span.begin_ms, span.host_begin, span.host_end);
    device_ms = span.end_ms;
    host_time = span.host_end;
  }
  account[Part::other] += timeline.step_ms - device_ms;
  return account;
}

void Ledger::add(const Account& step) {
  ++steps_;
  total_.step_ms += step.step_ms;
  std::ranges::transform(total_.parts, step.parts, total_.parts.begin(), std::plus{});
  exchange_ms_.push_back(step[Part::exchange]);
  if (exchange_ms_.size() == kStepsBetweenSettling) settle();
}

// An allreduce ends on all ranks at about the same moment. The rank that came last waited only for the transfer, so
// whatever another waited beyond that, it waited for a peer.
void Ledger::settle() {
  const double waited = std::accumulate(exchange_ms_.begin(), exchange_ms_.end(), 0.0);
  world_.minimum(exchange_ms_);
  const double for_peers = waited - std::accumulate(exchange_ms_.begin(), exchange_ms_.end(), 0.0);
  total_[Part::peer_wait] += for_peers;
  total_[Part::exchange] = std::max(0.0, total_[Part::exchange] - for_peers);
  exchange_ms_.clear();
}

std::vector<Account> Ledger::means() {
  settle();
  std::vector<double> own(total_.parts.begin(), total_.parts.end());
  own.push_back(total_.step_ms);
  for (double& ms : own) ms /= static_cast<double>(std::max<Index>(steps_, 1));

  const std::vector<double> all = world_.gather(own);
  std::vector<Account> accounts(world_.size());
  for (std::size_t rank = 0; rank < accounts.size(); ++rank) {
    const std::span<const double> row = std::span(all).subspan(rank * own.size(), own.size());
    std::copy(row.begin(), row.end() - 1, accounts[rank].parts.begin());
    accounts[rank].step_ms = row.back();
  }
  return accounts;
}

}  // namespace lockstep
