#include "clients/cpp/tls_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"

namespace sandboxd::client {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

Bio Reader(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

// Without it OpenSSL would ask on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) { return -1; }

Certificate FirstCertificate(const std::string& pem) {
  return {PEM_read_bio_X509(Reader(pem).get(), nullptr, NoPassphrase, nullptr), X509_free};
}

absl::StatusOr<std::string> ReadCertificates(const std::string& path, std::string_view kind) {
  ASSIGN_OR_RETURN(std::string pem, ReadTextFile(path, kind, kMaxPemBytes));
  if (FirstCertificate(pem) != nullptr) return pem;
  return absl::InvalidArgumentError(
      absl::StrCat(kind, " ", Quoted(path), " holds no certificate in PEM form"));
}

// OpenSSL's own default is a folder of the machine that built it.
absl::StatusOr<std::string> FindSystemRoots() {
  const char* chosen = std::getenv("SSL_CERT_FILE");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  for (const char* path : {
           "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Arch, Alpine
           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
           "/etc/pki/tls/certs/ca-bundle.crt",
           "/etc/ssl/ca-bundle.pem",  // SUSE
           "/etc/ssl/cert.pem",
       }) {
    if (access(path, R_OK) == 0) return path;
  }
  return absl::FailedPreconditionError(
      "this system has no CA certificates; install ca-certificates, or name the daemon's CA in "
      "SANDBOXD_TLS_CA");
}

absl::StatusOr<std::string> ReadKey(const std::string& path, const std::string& certificate) {
  ASSIGN_OR_RETURN(std::string pem, ReadTextFile(path, "the TLS key", kMaxPemBytes));
  const Key key(PEM_read_bio_PrivateKey(Reader(pem).get(), nullptr, NoPassphrase, nullptr),
                EVP_PKEY_free);
  if (key == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat(
        Quoted(path), absl::StrContains(pem, "ENCRYPTED")
                          ? " has a passphrase; write the key without one with `openssl pkey`"
                          : " holds no private key in PEM form; name one in SANDBOXD_TLS_KEY"));
  }
  if (X509_check_private_key(FirstCertificate(certificate).get(), key.get()) == 1) return pem;
  return absl::InvalidArgumentError(
      absl::StrCat("the TLS key ", Quoted(path), " does not belong to the TLS certificate"));
}

}  // namespace

absl::StatusOr<TlsFiles> ReadTlsFiles(const Credentials& credentials) {
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  std::string roots = credentials.tls_ca_file;
  if (roots.empty()) {
    ASSIGN_OR_RETURN(roots, FindSystemRoots());
  }
  TlsFiles files;
  ASSIGN_OR_RETURN(files.roots, ReadCertificates(roots, "the CA file"));
  const std::string& certificate = credentials.tls_cert_file;
  const std::string& key = credentials.tls_key_file;
  if (certificate.empty()) {
    if (key.empty()) return files;
    return absl::InvalidArgumentError(
        "there is a TLS key but no certificate; name that in SANDBOXD_TLS_CERT");
  }
  ASSIGN_OR_RETURN(files.certificate, ReadCertificates(certificate, "the TLS certificate"));
  ASSIGN_OR_RETURN(files.key, ReadKey(key.empty() ? certificate : key, files.certificate));
  return files;
}

}  // namespace sandboxd::client
