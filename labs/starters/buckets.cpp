// Buckets that overlap backward. The lab's page is docs/course/labs/buckets.md.
// Check this file with `lockstep lab check FILE`.
#include <lockstep_labs.hpp>
#include <memory>

namespace {

using namespace lockstep;
using namespace lockstep::lab;

// As it stands this is correct, but slow: it sums all gradients at once, after backward. One object serves the whole
// run. Index is a 64-bit integer.
//
//   setup_.gradients                  All gradients, as a std::span<float>. subspan(first, count) is a slice of it.
//   setup_.bucket_size                The number of gradients that fill a bucket.
//   setup_.compute                    The stream of backward and of the optimizer.
//   setup_.exchange                   A second stream, which is yours.
//   setup_.all_reduce(slice, stream)  Queues the sum of the slice over all ranks, and returns at once.
//   setup_.make_event()               Returns a std::unique_ptr<Event>. An event can be used again and again.
//   stream.record(*event)             Marks the end of all that is queued on this stream so far.
//   stream.wait(*event)               What is queued on this stream from now on waits for the event's latest mark.
class MyBuckets final : public Buckets {
 public:
  explicit MyBuckets(const BucketSetup& setup) : setup_(setup) {}

  // One more layer's backward has been queued on compute. Once it has run, the gradients from ready.begin up to, but
  // not including, ready.end are final. A step's first range begins at 0, each of the others where the one before
  // ended, and the last ends at gradients.size().
  void submit([[maybe_unused]] ParameterRange ready) override {
    // TODO 1: if the gradients that are ready and not yet sent fill a bucket, sum them on the exchange stream.
  }

  // Called after the step's last submit. The optimizer is queued on compute next, and needs every sum.
  void finish() override {
    // TODO 2: in place of this line, send what is left, make compute wait for the sums, and get ready for the next
    // step.
    setup_.all_reduce(setup_.gradients, setup_.compute);
  }

 private:
  const BucketSetup& setup_;
};

}  // namespace

LOCKSTEP_LAB(buckets, MyBuckets);
