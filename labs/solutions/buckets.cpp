// A solution of the lab on buckets that overlap backward.
#include <lockstep_labs.hpp>
#include <memory>

namespace {

using namespace lockstep;
using namespace lockstep::lab;

class MyBuckets final : public Buckets {
 public:
  explicit MyBuckets(const BucketSetup& setup) : setup_(setup) {}

  void submit(ParameterRange ready) override {
    if (ready.end - sent_ >= setup_.bucket_size) send_up_to(ready.end);
  }

  void finish() override {
    const Index size = std::ssize(setup_.gradients);
    if (sent_ < size) send_up_to(size);
    setup_.exchange.record(*summed_);
    setup_.compute.wait(*summed_);
    sent_ = 0;
  }

 private:
  void send_up_to(Index end) {
    setup_.compute.record(*computed_);
    setup_.exchange.wait(*computed_);
    setup_.all_reduce(setup_.gradients.subspan(sent_, end - sent_), setup_.exchange);
    sent_ = end;
  }

  const BucketSetup& setup_;
  std::unique_ptr<Event> computed_ = setup_.make_event();
  std::unique_ptr<Event> summed_ = setup_.make_event();
  Index sent_ = 0;
};

}  // namespace

LOCKSTEP_LAB(buckets, MyBuckets);
