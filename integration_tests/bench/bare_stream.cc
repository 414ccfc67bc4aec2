#include "integration_tests/bench/bare_stream.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "clients/cpp/channel_settings.h"
#include "grpcpp/grpcpp.h"
#include "integration_tests/bench/processes.h"
#include "sandboxd/v1/file.grpc.pb.h"

namespace sandboxd::bench {
namespace {

class Server final : public v1::FileService::Service {
  grpc::Status ReadFile(grpc::ServerContext* /*context*/, const v1::ReadFileRequest* request,
                        grpc::ServerWriter<v1::ReadFileResponse>* writer) override {
    v1::ReadFileResponse chunk;
    chunk.mutable_data()->resize(kChunkBytes);
    uint64_t sent = 0;
    while (sent < request->length() && writer->Write(chunk)) sent += kChunkBytes;
    return grpc::Status::OK;
  }

  grpc::Status WriteFile(grpc::ServerContext* /*context*/,
                         grpc::ServerReader<v1::WriteFileRequest>* reader,
                         v1::WriteFileResponse* response) override {
    uint64_t received = 0;
    for (v1::WriteFileRequest chunk; reader->Read(&chunk);) received += chunk.data().size();
    response->mutable_info()->set_size(received);
    return grpc::Status::OK;
  }
};

absl::Status Checked(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

class Client final : public BareStream {
 public:
  Client(pid_t server, const std::shared_ptr<grpc::Channel>& channel)
      : server_(server), stub_(channel) {}

  ~Client() override {
    kill(server_, SIGKILL);
    waitpid(server_, nullptr, 0);
  }

  absl::Status Receive(uint64_t bytes) override {
    grpc::ClientContext context;
    v1::ReadFileRequest request;
    request.set_length(bytes);
    const auto reader = stub_.ReadFile(&context, request);
    uint64_t received = 0;
    for (v1::ReadFileResponse chunk; reader->Read(&chunk);) received += chunk.data().size();
    RETURN_IF_ERROR(Checked(reader->Finish()));
    return CheckCount(received, bytes);
  }

  absl::Status Send(uint64_t bytes) override {
    grpc::ClientContext context;
    v1::WriteFileResponse response;
    const auto writer = stub_.WriteFile(&context, &response);
    v1::WriteFileRequest chunk;
    chunk.mutable_data()->resize(kChunkBytes);
    uint64_t sent = 0;
    while (sent < bytes && writer->Write(chunk)) sent += kChunkBytes;
    writer->WritesDone();
    RETURN_IF_ERROR(Checked(writer->Finish()));
    return CheckCount(response.info().size(), bytes);
  }

 private:
  const pid_t server_;
  v1::FileService::Stub stub_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BareStream>> BareStream::Start() {
  const std::string address = absl::StrCat("unix-abstract:sandboxd-bench-", getpid());
  ASSIGN_OR_RETURN(const pid_t server, Spawn({"/proc/self/exe", "--serve", address}));
  const auto channel = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(),
                                                 client::ChannelSettings());
  auto client = std::make_unique<Client>(server, channel);
  if (!channel->WaitForConnected(std::chrono::system_clock::now() + std::chrono::minutes(1))) {
    return absl::UnavailableError("the server of the bare stream did not start");
  }
  return client;
}

absl::Status ServeBareStream(const std::string& address) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Server service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials()).RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return absl::UnavailableError("cannot listen on " + address);
  server->Wait();
  return absl::OkStatus();
}

absl::Status CheckCount(uint64_t moved, uint64_t expected) {
  if (moved == expected) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("moved ", moved, " bytes in place of ", expected));
}

}  // namespace sandboxd::bench
