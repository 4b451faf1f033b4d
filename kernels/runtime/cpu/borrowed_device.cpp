#include "kernels/runtime/borrowed_device.hpp"

namespace lockstep {
namespace {

class BorrowedCpu final : public BorrowedDevice {
 public:
  explicit BorrowedCpu(int threads) : device_(open_cpu_device(threads)) {}

  const DeviceInfo& info() const override { return device_->info(); }
  std::size_t workspace_bytes() const override { return 0; }
  std::unique_ptr<Stream> borrow_stream(void* /*native*/, std::span<std::byte> /*workspace*/) const override {
    return device_->make_stream(StreamRole::compute);
  }

 private:
  std::unique_ptr<Device> device_;
};

}  // namespace

std::unique_ptr<BorrowedDevice> borrow_cpu(int threads) { return std::make_unique<BorrowedCpu>(threads); }

}  // namespace lockstep
