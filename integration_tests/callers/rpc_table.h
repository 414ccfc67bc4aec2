// Every RPC, with who may call it and a request that succeeds for them.

#ifndef INTEGRATION_TESTS_CALLERS_RPC_TABLE_H_
#define INTEGRATION_TESTS_CALLERS_RPC_TABLE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "google/protobuf/descriptor.h"
#include "integration_tests/harness/client.h"

namespace sandboxd::test {

enum class Needs : uint8_t {
  kAnyCaller,
  kSandboxUser,  // USER, also with a token that is limited to the sandbox.
  kUser,
  kUserOrAdmin,
  kApprover,
  kAdmin,
};

struct RpcRow {
  const google::protobuf::MethodDescriptor* method;
  Needs needs;
  // In text format. $TENANT has the sandbox $BOX, with the running command $EXEC and the file
  // `file`, and the token $TOKEN, the pending approval $APPROVAL and the secret `key`.
  std::string request;
  // The fake backend cannot serve it, so who may call it gets this reason; or if that is empty, is
  // told that there was nothing to delete.
  std::optional<std::string> beyond_fake;
};

std::vector<RpcRow> RpcTable();

using RpcNames = std::map<std::string, std::string>;  // By placeholder.

// Sends a row's request, and no more.
class RpcCall : public UntypedCall {
 public:
  // `more` are fields in their wire form.
  RpcCall(const Client& client, const RpcRow& row, const RpcNames& names,
          const std::string& more = "");

  // The next response, or null once the call has ended.
  std::unique_ptr<google::protobuf::Message> Read();

 private:
  const google::protobuf::Descriptor* response_type_;
};

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_CALLERS_RPC_TABLE_H_
