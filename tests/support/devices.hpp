#pragma once

#include <gtest/gtest.h>

#include "kernels/runtime/device.hpp"

namespace lockstep::testing {

// A test on one real device, which is skipped if that is a GPU and there is none.
class DeviceTest : public ::testing::Test {
 protected:
  void open(DeviceKind kind) {
    if (kind == DeviceKind::cuda && count_gpus().count == 0) GTEST_SKIP() << count_gpus().why_none;
    device_ = kind == DeviceKind::cuda ? open_cuda_device(0) : open_cpu_device(2);
    stream_ = device_->make_stream(StreamRole::compute);
  }

  std::unique_ptr<Device> device_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace lockstep::testing
