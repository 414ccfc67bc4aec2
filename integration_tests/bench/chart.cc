#include "integration_tests/bench/chart.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace sandboxd::bench {
namespace {

struct Headline {
  std::string_view row;
  std::string_view title;
  std::string_view ours;
  std::string_view yardstick;
};

constexpr auto kHeadlines = std::to_array<Headline>({
    {"create", "Create, and the first command", "sandboxd", "bubblewrap"},
    {"create-beside-docker", "The same, beside Docker", "sandboxd", "Docker's API"},
    {"pool", "The same, from a warm pool", "sandboxd", "bubblewrap"},
    {"exec", "A command in a running sandbox", "sandboxd", "direct spawn"},
    {"churn", "Time per sandbox, 16 clients", "sandboxd", "bubblewrap"},
    {"exec-output", "1 GiB of output", "sandboxd", "bare gRPC"},
    {"file-write", "Writing a file of 1 GiB", "sandboxd", "bare gRPC"},
    {"file-read", "Reading a file of 1 GiB", "sandboxd", "bare gRPC"},
    {"crowd-create", "Create, in a crowd", "2,000 alive", "10 alive"},
    {"crowd-exec", "A command, in a crowd", "2,000 alive", "10 alive"},
    {"fake-list", "A page of the list", "20,000 alive", "2,000 alive"},
});

// In pixels.
constexpr int kWidth = 820;
constexpr int kMargin = 20;
constexpr int kBarsLeft = 360;
constexpr double kLongestBar = 370;
constexpr int kFirstPair = 76;
constexpr int kPairHeight = 50;
constexpr int kLineHeight = 18;

// It has its own background, since a page's theme need not be the system's.
constexpr std::string_view kStyle = R"(<style>
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 } .work { font-weight: 600 } .name { text-anchor: end }
.name, .note { fill: #59636e; font-size: 12px }
.page { fill: #fff; stroke: #d1d9e0 } .ours { fill: #0969da } .yardstick { fill: #afb8c1 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .name, .note { fill: #9198a1 }
  .page { fill: #0d1117; stroke: #3d444d } .ours { fill: #4493f8 } .yardstick { fill: #656c76 }
}
</style>
)";

std::string Text(std::string_view style, double x, int y, std::string_view text) {
  return absl::StrFormat("<text class=\"%s\" x=\"%.0f\" y=\"%d\">%s</text>\n", style, x, y,
                         absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}}));
}

// A rate becomes the time for one, so that shorter is better everywhere.
double MedianMilliseconds(const std::vector<double>& samples, const Row& row) {
  return row.unit == "/s" ? 1000 / Median(samples) : Median(samples);
}

std::string Bar(std::string_view style, std::string_view name, double milliseconds, double longest,
                int top) {
  const double length = kLongestBar * milliseconds / longest;
  const std::string time = absl::StrFormat("%.*f ms", milliseconds < 100 ? 1 : 0, milliseconds);
  return absl::StrCat(
      Text("name", kBarsLeft - 8, top + 12, name),
      absl::StrFormat(
          "<rect class=\"%s\" x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"15\" rx=\"2\"/>\n", style,
          kBarsLeft, top, length),
      Text("time", kBarsLeft + length + 6, top + 12, time));
}

std::string Pair(const Headline& headline, const Row& row, int top) {
  const double ours = MedianMilliseconds(row.samples, row);
  const double theirs = MedianMilliseconds(row.yardstick_samples, row);
  const double longest = std::max(ours, theirs);
  const std::string verdict =
      absl::StrFormat("%.*f ×; target %g ×, %s", ours < theirs / 10 ? 3 : 2, ours / theirs,
                      row.target.value_or(0), MeetsTarget(row) ? "met" : "missed");
  return absl::StrCat(Text("work", kMargin, top + 12, headline.title),
                      Text("note", kMargin, top + kLineHeight + 12, verdict),
                      Bar("ours", headline.ours, ours, longest, top),
                      Bar("yardstick", headline.yardstick, theirs, longest, top + kLineHeight));
}

}  // namespace

absl::StatusOr<std::string> AsChart(const Report& report) {
  std::string body =
      absl::StrCat(Text("title", kMargin, 32, "sandboxd beside its yardsticks"),
                   Text("note", kMargin, 52,
                        "Times from one run. Shorter is better; each pair has its own scale."));
  int top = kFirstPair;
  for (const Headline& headline : kHeadlines) {
    const auto row = std::ranges::find(report.rows, headline.row, &Row::name);
    if (row == report.rows.end()) continue;
    body += Pair(headline, *row, top);
    top += kPairHeight;
  }
  if (top == kFirstPair) return absl::NotFoundError("none of the works that it shows was measured");
  std::vector<std::string> notes = Caveats(report);
  notes.push_back(Describe(report.hardware));
  for (const std::string& note : notes) {
    body += Text("note", kMargin, top + 8, note);
    top += kLineHeight;
  }
  const int height = top + 8;
  return absl::StrFormat(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d "
      "%d\">\n%s"
      "<rect class=\"page\" x=\"0.5\" y=\"0.5\" width=\"%d\" height=\"%d\" rx=\"6\"/>\n%s</svg>\n",
      kWidth, height, kWidth, height, kStyle, kWidth - 1, height - 1, body);
}

}  // namespace sandboxd::bench
