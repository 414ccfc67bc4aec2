#include "daemon/service/transport/response_bytes.h"

#include <grpcpp/support/slice.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream.h"

namespace sandboxd {
namespace {

using SharedMessage = std::shared_ptr<google::protobuf::Message>;

constexpr size_t kLeastBulkBytes = size_t{64} << 10U;

// Makes slices. One that points into the message keeps it alive.
class SliceWriter : public google::protobuf::io::ZeroCopyOutputStream {
 public:
  explicit SliceWriter(SharedMessage message) : message_(std::move(message)) {}

  bool Next(void** data, int* size) override {
    *size = 4096;
    const grpc::Slice& slice = slices_.emplace_back(*size);
    *data = const_cast<uint8_t*>(slice.begin());
    written_ += *size;
    return true;
  }

  void BackUp(int count) override {
    if (count == 0) return;
    slices_.back() = slices_.back().sub(0, slices_.back().size() - count);
    written_ -= count;
  }

  int64_t ByteCount() const override { return written_; }
  bool AllowsAliasing() const override { return true; }

  bool WriteAliasedRaw(const void* data, int size) override {
    const auto release = [](void* owner) { delete static_cast<SharedMessage*>(owner); };
    slices_.emplace_back(const_cast<void*>(data), size, release, new SharedMessage(message_));
    written_ += size;
    return true;
  }

  grpc::ByteBuffer Bytes() const { return {slices_.data(), slices_.size()}; }

 private:
  const SharedMessage message_;
  std::vector<grpc::Slice> slices_;
  int64_t written_ = 0;
};

}  // namespace

grpc::ByteBuffer TakeAsBytes(google::protobuf::Message& response) {
  if (const size_t size = response.ByteSizeLong(); size < kLeastBulkBytes) {
    grpc_slice bytes = grpc_slice_malloc(size);
    response.SerializeWithCachedSizesToArray(GRPC_SLICE_START_PTR(bytes));
    const grpc::Slice slice(bytes, grpc::Slice::STEAL_REF);
    return {&slice, 1};
  }
  const SharedMessage taken(response.New());
  response.GetReflection()->Swap(&response, taken.get());
  SliceWriter writer(taken);
  {
    google::protobuf::io::CodedOutputStream coded(&writer);
    coded.EnableAliasing(true);
    taken->SerializePartialToCodedStream(&coded);
  }
  return writer.Bytes();
}

}  // namespace sandboxd
