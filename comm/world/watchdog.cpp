#include "comm/world/watchdog.hpp"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

using namespace std::chrono_literals;
using Kind = SideChannel::Kind;

constexpr auto kTick = 100ms;
constexpr auto kShortTick = 1ms;
constexpr double kLongestTickSeconds = 0.3;  // more than this, and the process was not running
constexpr double kQuietSeconds = 0.5;
// How long a watchdog that is alive may take to be heard. Once mpirun has sent SIGTERM, there is less time to wait.
constexpr double kAnswerSeconds = 1;
constexpr double kHurriedAnswerSeconds = 0.45;
constexpr auto kTimeToExplain = 30s;

}  // namespace

Watchdog::Watchdog(double timeout_seconds, StopSignals& signals, ErrorPrinter print_error)
    : timeout_seconds_(timeout_seconds), signals_(signals), print_error_(print_error), reports_(channel_.size()) {
  if (channel_.size() == 1) return;
  signals.linger_on_sigterm();
  prober_.emplace();
  thread_ = std::thread([this] { watch(); });
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Watchdog::announce(std::string stage) {
  const std::lock_guard lock(mutex_);
  stage_ = std::move(stage);
}

void Watchdog::set_probe(std::function<ExchangePosition()> probe) {
  const std::lock_guard lock(probe_mutex_);
  probe_ = std::move(probe);
}

void Watchdog::fail(Trouble trouble, const std::string& message, int exit_status) {
  {
    const std::lock_guard lock(mutex_);
    failure_ = {.trouble = trouble, .exit_status = exit_status, .message = message};
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();  // which ends the process
  print_error_(message);
  std::_Exit(exit_status);
}

void Watchdog::fail_soon(const std::string& message) {
  const std::lock_guard lock(mutex_);
  failure_ = {.trouble = Trouble::unexplained, .message = message};
  failed_at_ = Clock::now();
}

void Watchdog::watch() {
  while (true) {
    if (!said_goodbye_) {
      std::unique_lock lock(mutex_);
      said_goodbye_ = closing_;
      lock.unlock();
      channel_.send(next_rank(), said_goodbye_ ? Kind::goodbye : Kind::heartbeat);
    }
    read_messages();
    if (said_goodbye_ && heard_goodbye_) return;
    const double longest_silence =
        signals_.terminated() ? kHurriedAnswerSeconds : std::max(timeout_seconds_, kAnswerSeconds);
    const bool silent = !heard_goodbye_ && now_ - heard_at_ > longest_silence;
    if (collecting_reports_ || silent || has_failed() || has_waited_too_long()) collect_reports_and_abort();
    sleep_one_tick();
  }
}

void Watchdog::sleep_one_tick() {
  if (said_goodbye_ || collecting_reports_) {
    std::this_thread::sleep_for(kShortTick);
  } else {
    std::unique_lock lock(mutex_);
    if (!closing_) changed_.wait_for(lock, kTick);
  }
  const Clock::time_point before = std::exchange(woke_, Clock::now());
  now_ += std::min(ms_between(before, woke_) / 1000, kLongestTickSeconds);
}

void Watchdog::read_messages() {
  while (const std::optional<SideChannel::Message> message = channel_.receive()) {
    switch (message->kind) {
      case Kind::heartbeat: heard_at_ = now_; break;
      case Kind::goodbye: heard_goodbye_ = true; break;
      case Kind::report:
        reports_[message->from] = RankReport::decode(message->bytes);
        collecting_reports_ = true;
        break;
      case Kind::cause_printed: cause_printed_ = collecting_reports_ = true; break;
    }
  }
}

bool Watchdog::has_failed() {
  const std::lock_guard lock(mutex_);
  if (failure_.trouble == Trouble::unexplained) return Clock::now() - failed_at_ > kTimeToExplain;
  return failure_.trouble != Trouble::none;
}

double Watchdog::longest_wait_seconds() const { return std::max<double>(timeout_seconds_, least_wait_seconds_); }

// The host waits in a marked call, or the device waits in one allreduce while the host is stuck anywhere behind it.
bool Watchdog::has_waited_too_long() {
  if (const Index changes = waits_changed_; changes != changes_seen_) {
    changes_seen_ = changes;
    active_at_ = now_;
    stuck_where_.clear();
  }
  if (waits_open_ > 0) return now_ - active_at_ > longest_wait_seconds();
  if (now_ - active_at_ < kQuietSeconds) return false;
  const std::optional<ExchangePosition> position = ask_probe();
  const std::string where = position && position->waiting ? position->where : "";
  if (where != std::exchange(stuck_where_, where)) stuck_at_ = now_;
  return !where.empty() && now_ - stuck_at_ > timeout_seconds_;
}

std::optional<ExchangePosition> Watchdog::ask_probe() {
  if (!prober_) return std::nullopt;
  auto answer = prober_->submit([this] {
    const std::lock_guard lock(probe_mutex_);
    return probe_ ? std::optional(probe_()) : std::nullopt;
  });
  return answer.wait_for(kTick) == std::future_status::ready ? answer.get() : std::nullopt;
}

RankReport Watchdog::own_report() {
  const ExchangePosition position = ask_probe().value_or(ExchangePosition{"a training step"});
  const std::lock_guard lock(mutex_);
  RankReport report = failure_;
  report.where = stage_.empty() ? position.where : stage_;
  report.waiting = position.waiting || waits_open_ > 0;
  return report;
}

void Watchdog::collect_reports_and_abort() {
  collecting_reports_ = true;
  const RankReport own = own_report();
  reports_[channel_.rank()] = own;
  channel_.send_to_others(Kind::report, own.encode());
  const auto listen_until = [&](const auto& enough) {
    for (const double began = now_; !cause_printed_ && !enough(now_ - began); read_messages()) sleep_one_tick();
  };
  const auto answered = [](const std::optional<RankReport>& report) { return report.has_value(); };
  listen_until([&](double waited) {
    return std::ranges::all_of(reports_, answered) ||
           waited > (signals_.terminated() ? kHurriedAnswerSeconds : kAnswerSeconds);
  });

  // Each rank waits for the lower ones to print the cause, and prints it only if they are lost just now.
  const auto lower_ranks =
      static_cast<double>(std::count_if(reports_.begin(), reports_.begin() + channel_.rank(), answered));
  listen_until([&](double waited) { return waited >= lower_ranks * kAnswerSeconds; });
  const Verdict verdict = judge(reports_, longest_wait_seconds());
  if (cause_printed_) {
    std::this_thread::sleep_for(2 * kTick);  // the rank that printed sets the job's exit status
    std::_Exit(verdict.exit_status);
  }
  print_error_(verdict.message);
  channel_.send_to_others(Kind::cause_printed);
  read_messages();  // which also pushes out what was sent
  channel_.abort_job(verdict.exit_status);
}

}  // namespace lockstep
