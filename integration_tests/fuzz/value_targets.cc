// What people write in rules, requests and the config.

#include <arpa/inet.h>

#include <chrono>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "daemon/core/image_reference.h"
#include "daemon/egress/rules/address_kind.h"
#include "daemon/egress/rules/rule_set.h"
#include "integration_tests/fuzz/models.h"
#include "integration_tests/fuzz/target.h"

namespace sandboxd::fuzz {
namespace {

// The first `count` lines, of which the last has all the rest.
std::vector<std::string> LinesOf(std::string_view input, int count) {
  std::vector<std::string> lines = absl::StrSplit(input, absl::MaxSplits('\n', count - 1));
  lines.resize(count);
  return lines;
}

void CheckCanonical(const Destination& destination) {
  const std::string& text = destination.host.text();
  CHECK(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:") == std::string::npos);
  CHECK(Destination::Parse(destination.ToString()).value() == destination) << text;
  CHECK(Host::Parse(absl::AsciiStrToUpper(text)).value() == destination.host) << text;
  in_addr address = {};
  CHECK(destination.host.address() || inet_aton(text.c_str(), &address) == 0)
      << "a resolver takes this name for an address: " << text;
}

// Two patterns and a destination, a line each.
bool RunEgressRules(std::string_view input) {
  const std::vector<std::string> lines = LinesOf(input, 3);
  const absl::StatusOr<HostPattern> denied = HostPattern::Parse(lines[0], DefaultPorts::kAll);
  const absl::StatusOr<HostPattern> allowed = HostPattern::Parse(lines[1], DefaultPorts::kWeb);
  const absl::StatusOr<Destination> to = Destination::Parse(lines[2], 443);
  if (IsOkOrHasReason(to.status())) CheckCanonical(*to);
  if (!IsOkOrHasReason(denied.status()) || !IsOkOrHasReason(allowed.status()) || !to.ok()) {
    return false;
  }
  CHECK(Printable(denied->text()) == denied->text() && denied->Covers(*denied));
  CHECK(denied->Overlaps(*allowed) == allowed->Overlaps(*denied));
  CHECK(!denied->Covers(*allowed) || denied->Overlaps(*allowed));
  if (allowed->Matches(*to)) {
    CHECK(denied->Matches(*to) || !denied->Covers(*allowed));
    CHECK(!denied->Matches(*to) || denied->Overlaps(*allowed)) << "both match, yet do not overlap";
  }
  CHECK(HostPattern::Parse(to->ToString(), DefaultPorts::kWeb).value().Matches(*to));

  static const auto* const settings = new std::shared_ptr(std::make_shared<const EgressSettings>());
  const NetworkPolicy policy = {NetworkMode::kAllowlist,
                                {{.effect = Effect::kAllow, .hosts = {lines[1]}},
                                 {.effect = Effect::kDeny, .hosts = {lines[0]}}}};
  const RuleSet rules = RuleSet::Compile(*settings, {}, policy).value();
  const bool is_public = !to->host.address() || KindOf(*to->host.address()) == AddressKind::kPublic;
  CHECK((rules.ForConnection(*to).effect == Effect::kAllow) ==
        (allowed->Matches(*to) && !denied->Matches(*to) && is_public));
  return true;
}

std::string WithLettersEscaped(std::string_view path) {
  std::string escaped;
  for (size_t i = 0; i < path.size(); ++i) {
    const bool is_in_escape = (i > 0 && path[i - 1] == '%') || (i > 1 && path[i - 2] == '%');
    const std::string_view one = path.substr(i, 1);
    const bool escapes = absl::ascii_isalpha(path[i]) && !is_in_escape;
    absl::StrAppend(&escaped, escapes ? "%" + absl::BytesToHexString(one) : one);
  }
  return escaped;
}

// A pattern and a request's target, a line each.
bool RunEgressPaths(std::string_view input) {
  const std::vector<std::string> lines = LinesOf(input, 2);
  const absl::StatusOr<PathPattern> pattern = PathPattern::Parse(lines[0]);
  const absl::StatusOr<PathReadings> path = PathReadings::Of(lines[1]);
  if (!IsOkOrHasReason(pattern.status()) || !IsOkOrPrintable(path.status())) return false;
  for (const std::string& reading : path->loose) {
    CHECK(!absl::StrContains(reading + "/", "/../") && !absl::StrContains(reading + "/", "/./"));
  }
  // Other spellings of it, unless they are refused, dodge no denial and gain no permission.
  const auto escaped = PathReadings::Of(WithLettersEscaped(lines[1]));
  CHECK(!escaped.ok() || (escaped->exact == path->exact && escaped->loose == path->loose));
  if (!pattern->MatchesEvery(*path)) return true;
  const std::string bare = lines[1].substr(0, lines[1].find('?'));
  for (const std::string& spelling : {bare, absl::AsciiStrToUpper(bare), bare + "/", bare + "?x"}) {
    const absl::StatusOr<PathReadings> other = PathReadings::Of(spelling);
    CHECK(!other.ok() || pattern->MatchesAny(*other)) << Quoted(spelling);
  }
  return true;
}

bool RunImageReference(std::string_view input) {
  const absl::StatusOr<ImageReference> reference = ImageReference::Parse(input);
  if (!IsOkOrHasReason(reference.status())) return false;
  const std::string text = reference->ToString();
  const absl::StatusOr<ImageReference> again = ImageReference::Parse(text);
  CHECK(again.ok() && *again == *reference) << "it cannot be read back: " << again.status();
  // Its parts go into URLs and onto command lines as they are.
  CHECK(IsPathBeneath(reference->repository) &&
        NormalRegistry(reference->registry) == reference->registry);
  CHECK(std::ranges::all_of(text, absl::ascii_isgraph) && !text.starts_with('-')) << text;
  CHECK(text.find_first_of("?#%\\'\"") == std::string::npos);
  CHECK(reference->tag.empty() == IsDigest(reference->digest));
  return true;
}

bool RunUnits(std::string_view input) {
  const std::string respelt = absl::StrCat(" ", absl::AsciiStrToUpper(input), "\r\n");
  const bool has_worth = input.find_first_of("123456789") != std::string_view::npos;
  const absl::StatusOr<uint64_t> size = ParseSize(input);
  CHECK(size.ok() == ParseSize(respelt).ok());
  if (IsOkOrPrintable(size.status())) {
    CHECK(*size <= INT64_MAX && *size == *ParseSize(respelt) && (*size > 0) == has_worth);
    const auto shown = static_cast<double>(ParseSize(FormatSize(*size)).value_or(INT64_MAX));
    CHECK(std::abs(shown - static_cast<double>(*size)) <= shown * 0.051) << FormatSize(*size);
  }
  const absl::StatusOr<std::chrono::nanoseconds> time = ParseDuration(input);
  CHECK(time.ok() == ParseDuration(respelt).ok());
  if (IsOkOrPrintable(time.status())) {
    CHECK(time->count() >= 0 && *time == *ParseDuration(respelt));
    CHECK((time->count() > 0) == has_worth);
    CHECK(ParseDuration(FormatDuration(*time)).value() == *time) << FormatDuration(*time);
    // A sum is exact, or else is refused.
    const auto twice = ParseDuration(absl::StrCat(input, " ", input));
    CHECK(!twice.ok() || (*twice - *time == *time));
  }
  return size.ok() || time.ok();
}

}  // namespace

Targets ValueTargets() {
  const std::string digest = "@sha256:" + std::string(64, 'a');
  return {
      {"egress_rules",
       RunEgressRules,
       {"*.a.test\nB.a.test.:443\nb.a.test", "11.0.0.0/8:1-1024\n*:*\n11.1.2.3:22",
        "[2600::/16]:22\n[2600:1::1]:22\n[2600:1::1]:22", "::ffff:11.0.0.1\n0.0.0.0/0\n10.0.0.1:80",
        "64:ff9b::/96\n11.0.0.0/8\n[64:ff9b::11.0.0.1]:443"},
       {"https://a.test/x\n*\na.test", "*\n11.0.0.1/8\na.test", "*\n*\n0x7f.1",
        "*\n*\n[::1%lo]:1"}},
      {"egress_paths",
       RunEgressPaths,
       {"/api/*\n/api/%61dmin;x//y?q=1", "*/push\n/a%2Fb/push", "/caf%C3%A9\n/caf\xC3\xA9"},
       {"/a\n/b/%2e%2e/a", "/a\n/%2561", "/a?b\n/a", "/a\n//a"}},
      {"image_reference",
       RunImageReference,
       {"debian", "Index.Docker.io/a/b:1.0" + digest, "[::1]:5000/a_b/c-d:Tag", "localhost/a",
        std::string(247, 'a')},
       {"https://user:word@a.test/a", "a.test/../a", "A", "a:-x", "a@sha256:00", "-o.test/a",
        std::string(248, 'a')}},
      {"units",
       RunUnits,
       {"512M", "1.5 GiB", "1h30m", "90", ".000000001ns", "8191.9p", "2562047h47m16.854775807s"},
       {"", "-1", "1.2.3", "8192p", "106752d", "1k1k", "5 parsecs"}},
  };
}

}  // namespace sandboxd::fuzz
