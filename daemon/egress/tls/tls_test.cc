#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "daemon/egress/streams/memory_stream.h"
#include "daemon/egress/tls/authority.h"
#include "daemon/egress/tls/certificates.h"
#include "daemon/egress/tls/client_hello.h"
#include "daemon/egress/tls/tls_acceptor.h"
#include "daemon/egress/tls/tls_connector.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using openssl::Owned;
using Secured = absl::StatusOr<std::unique_ptr<ByteStream>>;

// What `openssl verify -x509_strict -purpose sslserver` does.
std::string VerifyStrictly(X509* leaf, X509* root, const std::string& host, absl::Time at) {
  const std::unique_ptr<X509_STORE, void (*)(X509_STORE*)> store(X509_STORE_new(),
                                                                 &X509_STORE_free);
  const std::unique_ptr<X509_STORE_CTX, void (*)(X509_STORE_CTX*)> check(X509_STORE_CTX_new(),
                                                                         &X509_STORE_CTX_free);
  X509_STORE_add_cert(store.get(), root);
  X509_STORE_CTX_init(check.get(), store.get(), leaf, nullptr);
  X509_VERIFY_PARAM* const checks = X509_STORE_CTX_get0_param(check.get());
  X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
  X509_VERIFY_PARAM_set_purpose(checks, X509_PURPOSE_SSL_SERVER);
  X509_VERIFY_PARAM_set_time(checks, absl::ToTimeT(at));
  X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  if (X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) != 1) {
    X509_VERIFY_PARAM_set1_host(checks, host.c_str(), 0);
  }
  X509_verify_cert(check.get());
  return X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get()));
}

class AuthorityTest : public testing::Test {
 protected:
  static Owned<X509> Leaf(const Authority& authority, const std::string& host, absl::Time at) {
    return *MakeLeafCertificate(host, MakeKey()->get(), authority.certificate.get(),
                                authority.key.get(), at);
  }

  ScratchDirectory folder_;
  const std::filesystem::path file_ = folder_ / "ca.pem";
  const absl::Time now_ = absl::Now();
};

TEST_F(AuthorityTest, ChainsPassStrictVerification) {
  const Authority authority = *LoadAuthority(file_, now_);
  const std::string long_name = std::string(63, 'a') + "." + std::string(63, 'b') + ".test";
  for (const std::string& host :
       std::vector<std::string>{"api.test", long_name, "203.0.113.7", "2001:db8::1"}) {
    const Owned<X509> leaf = Leaf(authority, host, now_);
    EXPECT_EQ(VerifyStrictly(leaf.get(), authority.certificate.get(), host, now_), "ok") << host;
    EXPECT_NE(VerifyStrictly(leaf.get(), authority.certificate.get(), "other.test", now_), "ok");
  }
}

TEST_F(AuthorityTest, IsKeptPrivatelyAndReadAgain) {
  const Authority first = *LoadAuthority(file_, now_);
  EXPECT_EQ(std::filesystem::status(file_).permissions(), std::filesystem::perms{0600});
  EXPECT_EQ(ToPem(LoadAuthority(file_, now_)->certificate.get()), ToPem(first.certificate.get()));
}

TEST_F(AuthorityTest, IsRenewedEarlyAndTheOldRootStillServes) {
  const Authority old = *LoadAuthority(file_, now_);
  const absl::Time late = now_ + kAuthorityLifetime - absl::Hours(24 * 100);
  const Authority renewed = *LoadAuthority(file_, late);
  EXPECT_TRUE(old.NeedsRenewal(late));
  EXPECT_FALSE(renewed.NeedsRenewal(late));
  EXPECT_THAT(ContentsOf(file_), testing::HasSubstr(ToPem(renewed.certificate.get())));
  EXPECT_EQ(
      VerifyStrictly(Leaf(renewed, "a.test", late).get(), old.certificate.get(), "a.test", late),
      "ok");
}

TEST_F(AuthorityTest, ADamagedFileIsNamedAndLeftAlone) {
  folder_.Write("ca.pem", "rubbish");
  EXPECT_THAT(LoadAuthority(file_, now_).status(),
              FailsWith(Reason::kStateUnavailable, "delete it"));
  EXPECT_EQ(ContentsOf(file_), "rubbish");
}

TEST_F(AuthorityTest, AFullDiskLeavesNothingAndIsTriedAgain) {
  TlsAcceptor acceptor(file_);
  EXPECT_THAT(WithFullDisk([&] { return Await(acceptor.Root()); }), FailsSaying("cannot write"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
  const absl::StatusOr<std::string> root = Await(acceptor.Root());
  ASSERT_THAT(root, IsOk());
  EXPECT_THAT(*root, testing::Not(testing::HasSubstr("PRIVATE")));
}

Task<> Keep(Task<Secured> handshake, Secured& result) { result = co_await handshake; }

Task<> WriteAndClose(ByteStream& stream, std::string bytes) {
  EXPECT_THAT(co_await stream.Write(std::move(bytes)), IsOk());
  EXPECT_THAT(co_await stream.CloseWrite(), IsOk());
}

class TlsTest : public testing::Test {
 protected:
  // The client wants `expected`, and the server shows a certificate for `shown`.
  void Meet(TlsConnector& connector, const std::string& expected, const std::string& shown) {
    auto [near, far] = MakeMemoryConnection();
    wire_ = far.get();
    TaskGroup both;
    both.Spawn(Keep(connector.Connect(std::move(near), expected), client_));
    both.Spawn(Keep(acceptor_.Accept(std::move(far), shown), server_));
    Await(both.Join());
  }

  std::string HelloFor(const std::string& host) {
    auto [near, far] = MakeMemoryConnection();
    TaskGroup connecting;
    connecting.Spawn(Keep(connector_.Connect(std::move(near), host), client_));
    return *Await(far->Read());
  }

  static absl::StatusOr<std::string> Peek(const std::string& bytes) {
    auto [near, far] = MakeMemoryConnection(/*max_read=*/7);
    Await(WriteAndClose(*near, bytes));
    absl::StatusOr<std::string> name = Await(PeekServerName(*far));
    EXPECT_EQ(ReceiveAll(*far), bytes + "<end>");
    return name;
  }

  ScratchDirectory folder_;
  TlsAcceptor acceptor_{folder_ / "ca.pem"};
  TlsConnector connector_{*Await(acceptor_.Root())};
  ByteStream* wire_ = nullptr;  // Beneath the server's TLS.
  Secured client_;
  Secured server_;
};

TEST_F(TlsTest, CarriesMuchBothWaysAtOnceAndEndsEachWayApart) {
  Meet(connector_, "api.test", "api.test");
  ASSERT_THAT(client_.status(), IsOk());
  ASSERT_THAT(server_.status(), IsOk());
  BufferedStream client(*std::move(client_));
  BufferedStream server(*std::move(server_));
  const std::string up(1000003, 'u');
  const std::string down(1000033, 'd');
  TaskGroup writers;
  writers.Spawn(WriteAndClose(client, up));
  writers.Spawn(WriteAndClose(server, down));
  EXPECT_TRUE(ReceiveAll(server) == up + "<end>");
  EXPECT_TRUE(ReceiveAll(client) == down + "<end>");
}

TEST_F(TlsTest, AServerMustProveItsName) {
  Meet(connector_, "api.test", "other.test");
  EXPECT_THAT(client_.status(), FailsSaying("hostname mismatch"));
  Meet(connector_, "203.0.113.7", "203.0.113.8");
  EXPECT_THAT(client_.status(), FailsSaying("IP address mismatch"));
  Meet(connector_, "203.0.113.7", "203.0.113.7");
  EXPECT_THAT(client_.status(), IsOk());
}

TEST_F(TlsTest, AnUnknownAuthorityIsRefusedWithTheRemedy) {
  TlsConnector stranger("");
  Meet(stranger, "api.test", "api.test");
  EXPECT_THAT(client_.status(), FailsSaying("egress.extra_roots"));
}

TEST_F(TlsTest, ACutInsideARecordIsNoEnd) {
  Meet(connector_, "api.test", "api.test");
  Await(WriteAndClose(*wire_, std::string("\x17\x03\x03\x01\x00half", 9)));
  EXPECT_THAT(Await((*client_)->Read()), FailsSaying("cut inside"));
}

TEST_F(TlsTest, ExtraRootsMustBeCertificates) {
  const std::string root = *Await(acceptor_.Root());
  EXPECT_THAT(TlsConnector::CheckRoots(root + root), IsOk());
  EXPECT_THAT(TlsConnector::CheckRoots(
                  root + "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"),
              FailsSaying("certificate 2"));
}

TEST_F(TlsTest, TheServersNameIsSeenInAFragmentedHello) {
  const std::string hello = HelloFor("api.test");
  EXPECT_EQ(Peek(hello).value_or("failed"), "api.test");
  std::string fragmented;
  for (size_t at = 5; at < hello.size(); at += 3) {
    const std::string part = hello.substr(at, 3);
    fragmented += hello.substr(0, 3) + '\0' + static_cast<char>(part.size()) + part;
  }
  EXPECT_EQ(Peek(fragmented).value_or("failed"), "api.test");
  EXPECT_EQ(Peek(HelloFor("203.0.113.7")).value_or("failed"), "");
}

TEST_F(TlsTest, AHelloIsBounded) {
  // It claims 69,632 bytes, which come in records of 4,096 bytes with their heads.
  std::string hello;
  while (hello.size() < 65'536) {
    hello += std::string("\x16\x03\x01\x0f\xfb", 5) + std::string(4091, '\0');
  }
  hello.replace(5, 4, std::string("\x01\x01\x10\x00", 4));
  EXPECT_THAT(Peek(hello), FailsSaying("too long"));
  hello.pop_back();
  EXPECT_THAT(Peek(hello), testing::Not(FailsSaying("too long")));
}

TEST_F(TlsTest, AMalformedHelloIsAnError) {
  EXPECT_THAT(Peek(std::string("\x16\x03\x01\x00\x08\x01\x00\x00\x04junk", 13)),
              FailsSaying("cannot be read"));
  std::string hello = HelloFor("api.test");
  --hello[hello.find("api.test") - 1];  // The name's length.
  EXPECT_THAT(Peek(hello), FailsSaying("bad server name"));
}

}  // namespace
}  // namespace sandboxd
