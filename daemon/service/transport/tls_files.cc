#include "daemon/service/transport/tls_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/credential_file.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

absl::Status Unusable(std::string_view key, const std::filesystem::path& file,
                      std::string_view why) {
  ERR_clear_error();
  return absl::FailedPreconditionError(
      absl::StrCat("tls.", key, ": ", Quoted(file.native()), " ", why));
}

absl::StatusOr<std::string> ReadTlsFile(std::string_view key, const std::filesystem::path& file) {
  if (eaccess(file.c_str(), R_OK) != 0) {
    return Unusable(key, file,
                    absl::StrCat("cannot be read: ", std::generic_category().message(errno),
                                 "; correct the path, or let the daemon's user read it"));
  }
  // It is read again when it changes.
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) {
    return Unusable(key, file, "is not a regular file; give the path of a PEM file");
  }
  absl::StatusOr<std::string> text = ReadTextFile(file, "the PEM file", kMaxPemBytes);
  if (text.ok()) return text;
  return absl::FailedPreconditionError(absl::StrCat("tls.", key, ": ", text.status().message()));
}

Owned<BIO> ReaderOf(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free_all};
}

// Otherwise OpenSSL would ask on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

// Gives `context` the first as its own, and the others as its chain.
bool UseCertificates(const std::string& pem, SSL_CTX& context) {
  ERR_clear_error();
  const Owned<BIO> reader = ReaderOf(pem);
  for (bool first = true;; first = false) {
    const Owned<X509> next(PEM_read_bio_X509_AUX(reader.get(), nullptr, NoPassphrase, nullptr),
                           X509_free);
    if (!next) return !first && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    const bool taken = first ? SSL_CTX_use_certificate(&context, next.get()) == 1
                             : SSL_CTX_add1_chain_cert(&context, next.get()) == 1;
    if (!taken) return false;
  }
}

absl::StatusOr<std::string> ReadChain(std::string_view key, const std::filesystem::path& file,
                                      SSL_CTX& context) {
  ASSIGN_OR_RETURN(std::string pem, ReadTlsFile(key, file));
  if (UseCertificates(pem, context)) return pem;
  const char* const cause = ERR_reason_error_string(ERR_peek_error());
  return Unusable(key, file,
                  absl::StrCat("holds no usable certificate (", cause ? cause : "unknown cause",
                               "); it must be PEM, which `openssl x509 -inform der` makes of DER"));
}

absl::StatusOr<std::string> ReadServerKey(const TlsSettings& tls, const X509& certificate) {
  RETURN_IF_ERROR(CheckOutOfSandboxesSight(tls.key));
  ASSIGN_OR_RETURN(std::string pem, ReadTlsFile("key", tls.key));
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(ReaderOf(pem).get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free);
  if (!key) {
    return Unusable("key", tls.key,
                    "holds no usable private key; it must be PEM without a passphrase, which "
                    "`openssl pkey` makes of other forms");
  }
  if (X509_check_private_key(&certificate, key.get()) == 1) return pem;
  return Unusable("key", tls.key,
                  absl::StrCat("does not match the certificate ", Quoted(tls.certificate.native()),
                               "; use that certificate's own key, and put the server's certificate "
                               "first in its file"));
}

}  // namespace

TlsMaterial PeekAtTlsFiles(const TlsSettings& tls) {
  return {.certificate = ReadTlsFile("certificate", tls.certificate).value_or(""),
          .key = ReadTlsFile("key", tls.key).value_or(""),
          .client_ca = ReadTlsFile("client_ca", tls.client_ca).value_or(""),
          .require_client_certificate = tls.require_client_certificate};
}

absl::StatusOr<TlsMaterial> ReadTlsFiles(const TlsSettings& tls) {
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!context) return absl::InternalError("OpenSSL cannot make a TLS context");
  TlsMaterial material = {.require_client_certificate = tls.require_client_certificate};
  ASSIGN_OR_RETURN(material.certificate, ReadChain("certificate", tls.certificate, *context));
  const X509& certificate = *SSL_CTX_get0_certificate(context.get());
  ASSIGN_OR_RETURN(material.key, ReadServerKey(tls, certificate));
  // No refusal: the local socket still works, and a renewed file is taken up.
  if (X509_cmp_current_time(X509_get0_notAfter(&certificate)) < 0) {
    Log(LogLevel::kWarning, "the TLS certificate has expired, so clients will refuse it",
        {{"file", tls.certificate.native()}});
  }
  if (!tls.client_ca.empty()) {
    ASSIGN_OR_RETURN(material.client_ca, ReadChain("client_ca", tls.client_ca, *context));
  }
  ERR_clear_error();
  return material;
}

}  // namespace sandboxd
